//! The policy maps, read as one generation.

use binauth_common::{
    Words,
    container::{Content, SHIPPED},
    decision::{self, Layer, Pass, Reason, Rules, Standing, Subject},
    location::Location,
    profile::{Features, Profile},
    rules::{Audience, Grant, Lifetime, NO_DIGEST, Place, Rule},
    state::{ModeWord, word},
};

use crate::{
    kernel::{self, Shared, verified_once},
    maps::{COPIES, PLACES, RULES, STATE},
    report::{self, Verdict},
};

#[inline(always)]
pub fn state(index: usize) -> u64 {
    let word = kernel::element(&STATE, 0).and_then(|state| state.at(index));
    // Unreachable, but as a mode it enforces and as a generation it has no rules.
    word.map_or(u64::MAX, |word| word.get())
}

#[inline(always)]
pub fn host_enforces() -> bool {
    ModeWord(state(word::MODE)).enforces(kernel::now())
}

#[inline(always)]
pub fn enforces(profile: Profile) -> bool {
    profile.enforces(host_enforces())
}

#[inline(always)]
pub fn is_sealed() -> bool {
    kernel::has(Features::SEAL) && (1..=kernel::now()).contains(&state(word::SEALED_FROM))
}

#[derive(Clone, Copy)]
pub struct Generation(pub u32);

impl Generation {
    #[inline(always)]
    pub fn current() -> Self {
        Self(state(word::GENERATION) as u32)
    }
}

/// One try at judging a file: the generation in which it began, or [`Self::LAST`].
#[derive(Clone, Copy)]
pub struct Attempt(u32);

impl Attempt {
    /// No generation has this number.
    const LAST: Self = Self(u32::MAX);

    /// Whether a refusal should be given up for another attempt. A change of policy may have taken
    /// the rules from the location that was found for a file, and left it another.
    #[inline(always)]
    pub fn is_overtaken(self) -> bool {
        self.0 != Self::LAST.0 && self.0 != Generation::current().0
    }
}

/// Runs `judge`, and once more if it was overtaken and gave no verdict.
#[inline(always)]
pub fn steadily(judge: impl Fn(Attempt) -> Option<Verdict>) -> Verdict {
    match judge(Attempt(Generation::current().0)) {
        Some(verdict) => verdict,
        None => judge(Attempt::LAST).unwrap_or(Verdict::Deny),
    }
}

#[inline(always)]
fn holds(rule: &Rule, generation: u32) -> bool {
    kernel::value(&RULES, rule)
        .is_some_and(|lifetime| lifetime.get().covers(generation, kernel::now))
}

verified_once! {
    fn rule_holds(generation: u32, first: u64, second: u64, digest: &Words, grant: u64) -> u32 {
        holds(&Rule { location: Location(first, second), digest: *digest, grant: Grant(grant) }, generation).into()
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

#[repr(C)]
struct GroupCheck {
    location: Location,
    generation: u32,
    profile: u16,
    found: u16,
}

verified_once! {
    fn check_group(check: &mut GroupCheck, digest: &Words, index: u32) -> u32 {
        let gid = kernel::current_task().untyped().cred().group(index);
        let grant = Grant::audience(check.profile as u8, Audience::Group(gid));
        check.found = holds(&Rule { location: check.location, digest: *digest, grant }, check.generation).into();
        check.found.into()
    }
}

// The shared decision, in pieces that are verified once.

/// Success is not 0, which is what a global function returns when it is misused.
const PASSED: u32 = 0x100;

#[inline(always)]
pub fn screen(subject: &Subject) -> Result<(), Reason> {
    match screen_file(subject) {
        PASSED => Ok(()),
        code => Err(report::refusal(code)),
    }
}

verified_once! {
    fn screen_file(subject: &Subject) -> u32 {
        let is_nowhere = subject.location == Location::NOWHERE && subject.in_image == Location::NOWHERE;
        match decision::screen(&Generation::current(), subject) {
            Ok(()) => PASSED,
            // An overlay that root did not mount for the host, over files that have no record.
            Err(_) if is_nowhere && subject.layer != Layer::NONE => Reason::UntrustedFilesystem as u32,
            Err(reason) => reason as u32,
        }
    }
}

#[inline(always)]
pub fn judge(subject: &Subject, digest: &Words) -> Result<Pass, Reason> {
    match judge_file(subject, digest) {
        code @ PASSED.. => Ok(Pass(code)),
        code => Err(report::refusal(code)),
    }
}

verified_once! {
    /// A pass is never less than [`PASSED`].
    fn judge_file(subject: &Subject, digest: &Words) -> u32 {
        decision::judge(&Generation::current(), subject, digest).map_or_else(|reason| reason as u32, |pass| pass.0)
    }
}

verified_once! {
    fn standing_at(generation: u32, first: u64, second: u64, digest: &Words, subject: &Subject) -> u32 {
        decision::standing(&Generation(generation), Location(first, second), digest, subject).0
    }
}

/// Not inlined, since the verifier copies the whole program for each lookup that it rewrites.
#[inline(never)]
fn find_place(first: u64, second: u64, generation: u32) -> Option<Shared<Place>> {
    let place = kernel::value(&PLACES, &Location(first, second))?;
    let lifetime = place.field(|place| &mut place.lifetime);
    let lifetime = Lifetime {
        since: lifetime.field(|lifetime| &mut lifetime.since).get(),
        until: lifetime.field(|lifetime| &mut lifetime.until).get(),
        records: 0,
        deadline: lifetime.field(|lifetime| &mut lifetime.deadline).get(),
    };
    lifetime.covers(generation, kernel::now).then_some(place)
}

/// Whether some record names this location.
#[inline(always)]
pub fn has_record(location: &Location) -> bool {
    is_a_place(location.0, location.1) != 0
}

#[inline(always)]
pub fn is_uncached_mount(point: Location) -> bool {
    place_has(point.0, point.1, Grant::UNCACHED_MOUNT.0) != 0
}

verified_once! {
    fn is_a_place(first: u64, second: u64) -> u32 {
        find_place(first, second, Generation::current().0).is_some().into()
    }
}

verified_once! {
    fn is_known_as_shipped(first: u64, second: u64, digest: &Words) -> u32 {
        let content = Content { images: Location(first, second), digest: *digest };
        kernel::recent(&COPIES, &content).is_some_and(|answer| answer.get() == SHIPPED).into()
    }
}

verified_once! {
    pub fn place_has(first: u64, second: u64, grant: u64) -> u32 {
        let digest = NO_DIGEST;
        Generation::current().has(Location(first, second), &digest, Grant(grant)).into()
    }
}

impl Rules for Generation {
    #[inline(always)]
    fn has_of_place(&self, location: Location, grant: Grant) -> bool {
        place_has(location.0, location.1, grant.0) != 0
    }

    #[inline(always)]
    fn have_shipped(&self, images: Location, digest: &Words) -> bool {
        kernel::has(Features::ANY_IMAGE) && is_known_as_shipped(images.0, images.1, digest) != 0
    }

    #[inline(always)]
    fn place(&self, location: Location) -> Option<Place> {
        find_place(location.0, location.1, self.0).map(|place| Place {
            smallest: place.field(|place| &mut place.smallest).get(),
            largest: place.field(|place| &mut place.largest).get(),
            lifetime: Lifetime::since(0),
        })
    }

    #[inline(always)]
    fn has(&self, location: Location, digest: &Words, grant: Grant) -> bool {
        rule_holds(self.0, location.0, location.1, digest, grant.0) != 0
    }

    #[inline(always)]
    fn standing(&self, location: Location, digest: &Words, file: &Subject) -> Standing {
        Standing(standing_at(self.0, location.0, location.1, digest, file))
    }

    #[inline(always)]
    fn has_a_group(&self, location: Location, digest: &Words, profile: u8) -> bool {
        let groups = kernel::current_task().untyped().cred().groups();
        let mut check = GroupCheck {
            location,
            generation: self.0,
            profile: profile.into(),
            found: 0,
        };
        kernel::repeat(
            groups.count().wrapping_add(1),
            &mut (&mut check, digest),
            |(check, digest), index| check_group(check, digest, index),
        );
        check.found != 0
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
