//! The policy maps, read as one generation.

use binauth_common::{
    Words,
    decision::Rules,
    location::Location,
    rules::{Grant, Place, Rule, Trust},
    state::{ModeWord, word},
};

use crate::{
    kernel::{self, Inode, Steps, Untyped},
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

#[inline(never)]
fn holds(generation: u32, first: u64, second: u64, digest: &Words, grant: Grant) -> bool {
    let rule = Rule {
        location: Location(first, second),
        digest: *digest,
        grant,
    };
    kernel::value(&RULES, &rule).is_some_and(|lifetime| lifetime.get().covers(generation))
}

struct CapabilityCheck<'a> {
    generation: Generation,
    location: Location,
    digest: &'a Words,
    /// The capabilities that no rule has allowed yet.
    missing: u64,
}

impl Steps for CapabilityCheck<'_> {
    #[inline(always)]
    fn step(&mut self, number: u32) -> bool {
        if self
            .generation
            .has(self.location, self.digest, Grant::capability(number))
        {
            self.missing &= !1u64.wrapping_shl(number);
        }
        self.missing == 0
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
        holds(self.0, location.0, location.1, digest, grant)
    }

    #[inline(always)]
    fn has_capabilities(&self, location: Location, digest: &Words, mask: u64) -> bool {
        let mut check = CapabilityCheck {
            generation: *self,
            location,
            digest,
            missing: mask,
        };
        kernel::run(&mut check, u64::BITS);
        check.missing == 0
    }
}
