//! The policy maps, read as one generation.

use binauth_common::{
    Words,
    decision::{self, Reason, Rules, Subject},
    location::Location,
    rules::{Grant, Place, Rule, Trust},
    state::{ModeWord, word},
};

use crate::{
    kernel::{self, Inode, Untyped, verified_once},
    maps::{FILESYSTEMS, PLACES, RULES, STATE},
};

#[inline(always)]
fn state(index: usize) -> u64 {
    let word = kernel::element(&STATE, 0).and_then(|state| state.at(index));
    // Unreachable, but as a mode it enforces and as a generation it has no rules.
    word.map_or(u64::MAX, |word| word.get())
}

#[inline(always)]
pub fn enforces() -> bool {
    ModeWord(state(word::MODE)).enforces(kernel::now())
}

#[inline(always)]
pub fn trust(inode: Untyped<Inode>) -> Trust {
    let superblock = inode.superblock();
    if superblock.is_internal() {
        let is_sealed = superblock.is_tmpfs() && inode.is_sealed();
        return if is_sealed {
            Trust::SEALED
        } else {
            Trust::ANONYMOUS
        };
    }
    let Some(filesystem) = kernel::value(&FILESYSTEMS, &superblock.device()) else {
        return Trust::NONE;
    };
    let magic = filesystem.field(|filesystem| &mut filesystem.magic).get();
    let is_the_vetted_one = (magic == 0 || u64::from(magic) == superblock.magic())
        && superblock.user_namespace().level() == 0;
    if is_the_vetted_one && inode.is_regular() {
        filesystem.field(|filesystem| &mut filesystem.trust).get()
    } else {
        Trust::NONE
    }
}

#[derive(Clone, Copy)]
pub struct Generation(pub u32);

impl Generation {
    #[inline(always)]
    pub fn current() -> Self {
        Self(state(word::GENERATION) as u32)
    }
}

verified_once! {
    fn rule_holds(generation: u32, first: u64, second: u64, digest: &Words, grant: u64) -> u32 {
        let rule = Rule { location: Location(first, second), digest: *digest, grant: Grant(grant) };
        kernel::value(&RULES, &rule).is_some_and(|lifetime| lifetime.get().covers(generation)).into()
    }
}

#[repr(C)]
struct CapabilityCheck {
    location: Location,
    /// The capabilities that no rule has allowed yet.
    missing: u64,
    generation: u64,
}

verified_once! {
    fn check_capability(check: &mut CapabilityCheck, digest: &Words, number: u32) -> u32 {
        if Generation(check.generation as u32).has(check.location, digest, Grant::capability(number)) {
            check.missing &= !1u64.wrapping_shl(number);
        }
        if check.missing == 0 { kernel::STOP } else { kernel::CONTINUE }
    }
}

// The shared decision, in pieces that are verified once.

verified_once! {
    fn screen_file(generation: u32, subject: &Subject) -> u32 {
        encode(decision::screen(&Generation(generation), subject))
    }
}

verified_once! {
    fn judge_file(generation: u32, subject: &Subject, digest: &Words, by: &mut Location) -> u32 {
        encode(decision::judge(&Generation(generation), subject, digest).map(|location| *by = location))
    }
}

/// Success is not 0, which is what a global function returns when it is misused.
const PASSED: u32 = 0x100;

#[inline(always)]
fn encode(result: Result<(), Reason>) -> u32 {
    result.map_or_else(|reason| reason as u32, |()| PASSED)
}

#[inline(always)]
fn decode(code: u32) -> Result<(), Reason> {
    if code == PASSED {
        return Ok(());
    }
    let reason = Reason::from_code(code as u8).filter(|&reason| reason != Reason::Enrolled);
    Err(reason.unwrap_or(Reason::NotEnrolled))
}

impl Generation {
    #[inline(always)]
    pub fn screen(self, subject: &Subject) -> Result<(), Reason> {
        decode(screen_file(self.0, subject))
    }

    #[inline(always)]
    pub fn judge(self, subject: &Subject, digest: &Words) -> Result<Location, Reason> {
        let mut by = Location::NOWHERE;
        decode(judge_file(self.0, subject, digest, &mut by)).map(|()| by)
    }
}

impl Rules for Generation {
    #[inline(always)]
    fn place(&self, location: Location) -> Option<Place> {
        kernel::value(&PLACES, &location).map(|place| Place {
            smallest: place.field(|place| &mut place.smallest).get(),
            largest: place.field(|place| &mut place.largest).get(),
            records: 0,
        })
    }

    #[inline(always)]
    fn has(&self, location: Location, digest: &Words, grant: Grant) -> bool {
        rule_holds(self.0, location.0, location.1, digest, grant.0) != 0
    }

    #[inline(always)]
    fn has_capabilities(&self, location: Location, digest: &Words, mask: u64) -> bool {
        let mut check = CapabilityCheck {
            location,
            missing: mask,
            generation: self.0.into(),
        };
        kernel::repeat(
            u64::BITS,
            &mut (&mut check, digest),
            |(check, digest), number| check_capability(check, digest, number),
        );
        check.missing == 0
    }
}
