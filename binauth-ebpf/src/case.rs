//! What a hook works with once the tag has not settled the matter.

use aya_ebpf::{macros::map, maps::PerCpuArray};
use binauth_common::{
    Words,
    decision::Subject,
    event::{Hook, Kind},
    profile::Profile,
    rules::NO_DIGEST,
};

use crate::{
    kernel::{self, File, Scratch, Untyped},
    profile,
    target::Target,
};

/// The seal knows it by its name.
#[map(name = "binauth_cases")]
static CASES: PerCpuArray<Case> = PerCpuArray::with_max_entries(1, 0);

/// What a hook has learnt about a file.
#[derive(Clone, Copy)]
pub struct Finding {
    pub target: Target,
    pub digest: Words,
    pub hook: Hook,
    /// The event to send, if any.
    pub kind: Option<Kind>,
}

impl Finding {
    #[inline(always)]
    pub fn new(target: Target, hook: Hook) -> Self {
        Self {
            target,
            digest: NO_DIGEST,
            hook,
            kind: None,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Case {
    pub finding: Finding,
    pub subject: Subject,
    #[cfg(feature = "direct")]
    is_taken: bool,
}

#[expect(unsafe_code, reason = "the compiler cannot check it")]
// SAFETY: it has only numbers, flags, and enums that start at 0.
unsafe impl Scratch for Case {
    #[cfg(feature = "direct")]
    #[inline(always)]
    fn is_taken(&mut self) -> &mut bool {
        &mut self.is_taken
    }
}

// A subject of zeros must claim nothing.
const _: () = {
    let Subject {
        location,
        trust,
        layer,
        ..
    } = Subject::UNKNOWN;
    assert!(location.0 == 0 && location.1 == 0 && trust.0 == 0 && layer.0 == 0);
};

impl Case {
    /// Takes the file for what it is. `work` needs [`kernel::preemptibly`] to sleep, and cannot
    /// open another case. Only a call that tries to gets `None`.
    #[inline(always)]
    pub fn open<R>(
        file: Untyped<File>,
        hook: Hook,
        work: impl FnOnce(&mut Self) -> R,
    ) -> Option<R> {
        Self::open_in(file, hook, profile::current(), work)
    }

    #[inline(always)]
    pub fn open_in<R>(
        file: Untyped<File>,
        hook: Hook,
        profile: Profile,
        work: impl FnOnce(&mut Self) -> R,
    ) -> Option<R> {
        Self::open_plain(file, hook, profile, |case| {
            case.finding.target.look_beneath(file);
            work(case)
        })
    }

    /// Takes a file on an overlay for what it seems.
    #[inline(always)]
    pub fn open_plain<R>(
        file: Untyped<File>,
        hook: Hook,
        profile: Profile,
        work: impl FnOnce(&mut Self) -> R,
    ) -> Option<R> {
        let target = Target::plain(file.inode(), file.dentry(), profile);
        kernel::with_scratch(&CASES, |case| {
            let finding = &mut case.finding;
            (finding.target, finding.hook, finding.kind) = (target, hook, None);
            work(case)
        })
    }

    /// Fills in the subject, and says whether its location holds only for the mount through which
    /// `file` was opened. If that is null, no mount counts.
    #[inline(always)]
    pub fn describe(&mut self, file: Untyped<File>) -> bool {
        self.finding.target.describe_into(file, &mut self.subject)
    }
}
