//! The few words that steer the hooks, and the counters that they keep.

use bytemuck::{Pod, Zeroable};

use crate::{
    decision::Reason,
    event::{Cause, Hook},
};

/// Fixed when a set of programs is loaded.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Instance {
    /// Tells this set of programs from the one that it replaces.
    pub id: u64,
    pub location_key: [u64; 2],
    pub tag_key: u64,
    pub cache_capacity: u64,
    /// [`crate::profile::Features`].
    pub features: u64,
    /// The host's [`crate::profile::Profile`].
    pub host_profile: u64,
    /// For how many nanoseconds the host had slept when the cache was made.
    pub slept: u64,
}

/// Whether the host has slept, given the totals of then and now. Its disks may have been edited
/// meanwhile. The totals come from two clocks, so they are never exact.
#[inline(always)]
pub fn has_slept(before: u64, now: u64) -> bool {
    const TOLERANCE: i64 = 500_000_000;
    now.wrapping_sub(before) as i64 > TOLERANCE
}

/// Indexes of the words of `STATE`. The daemon maps them and stores each atomically.
pub mod word {
    /// Advanced on every change of rules or mounts, which clears every authenticated bit. To
    /// clear them without a change of rules, a hook adds to the high half.
    pub const GENERATION: usize = 0;
    /// A [`super::ModeWord`].
    pub const MODE: usize = 1;
    /// The boot time from which the seal holds, or 0 while its other words are unset.
    pub const SEALED_FROM: usize = 2;
    /// The [`crate::request::Op::IDENTIFY`] of the root directory.
    pub const ROOT: usize = 3;
    /// The same for the files and directories that the seal protects.
    pub const PROTECTED: core::ops::Range<usize> = 4..8;
    /// The mounts that hold the pins, from the bpffs up: ID, and peer group in the high half.
    pub const MOUNTS: core::ops::Range<usize> = 8..12;
    /// The inode number of the host's mount namespace.
    pub const MOUNT_NAMESPACE: usize = 12;
    /// The [`crate::self_test::Test::word`] of the test that is running, or 0.
    pub const SELF_TEST: usize = 13;
    /// What its hook saw.
    pub const SELF_TEST_ANSWER: usize = 14;
    /// Days since 1970. Each use of a file is reported once for each value.
    pub const DAY: usize = 15;
    pub const COUNT: usize = 16;
}

/// The mode and its deadline in one word, so that the kernel reverts by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModeWord(pub u64);

impl ModeWord {
    /// `deadline` is in nanoseconds since boot, counting suspend.
    pub fn new(enforce_before: bool, deadline: u64, enforce_after: bool) -> Self {
        Self(deadline & !3 | u64::from(enforce_after) << 1 | u64::from(enforce_before))
    }

    #[inline(always)]
    pub fn enforces(self, now: u64) -> bool {
        let bit = if now < self.0 & !3 { 1 } else { 2 };
        self.0 & bit != 0
    }
}

pub const HOOKS: usize = Hook::ALL.len();
pub const REASONS: usize = Reason::ALL.len();
pub const CAUSES: usize = Cause::ALL.len();

/// The one element of `COUNTERS`, which is per CPU so that hits share no word.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Counters {
    /// Allowed by the authenticated bit, by hook.
    pub tag_hits: [u64; HOOKS],
    /// Allowed after a walk, by hook.
    pub walked: [u64; HOOKS],
    /// Walks that found the digest in the cache.
    pub digest_hits: u64,
    /// Files hashed by a hook.
    pub misses: u64,
    /// Files that ran and found no room in the ring buffer for their report.
    pub unmeasured: u64,
    /// The same for starts that were to be logged.
    pub unlogged_runs: u64,
    pub invalidations: [u64; CAUSES],
    /// Refusals that found the ring buffer full, by hook, enforcement and reason. The daemon
    /// counts the others as it reads them.
    pub unreported: [[[u64; REASONS]; 2]; HOOKS],
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mode_reverts_at_its_deadline() {
        let trial = ModeWord::new(true, 1000, false);
        assert!(trial.enforces(999) && !trial.enforces(1000));
        let pause = ModeWord::new(false, 1000, true);
        assert!(!pause.enforces(999) && pause.enforces(1000));
        assert!(ModeWord::new(true, 0, true).enforces(0));
        assert!(!ModeWord::new(false, 0, false).enforces(u64::MAX));
    }
}
