//! What the owner of the policy asks of the kernel. Tests put a fake behind it.

use binauth_common::{profile::Features, state::ModeWord};
use binauth_host::filesystems::Filesystems;
use binauth_policy::{Delta, Mounts, Policy, Preview};

use crate::{Canary, GroupStatus, SealMark, Statistics};

/// What a new set of hooks starts with.
pub struct Setup<'a> {
    pub policy: Preview<'a>,
    pub filesystems: &'a Filesystems,
    pub mode: ModeWord,
    /// A change that will follow, to leave room for.
    pub upcoming: Option<&'a Delta>,
    /// The least that the cache must hold.
    pub cache_capacity: u32,
    /// Left out, though a profile has them.
    pub postponed: Features,
    /// Under the boot switch no profile enforces, whatever its own mode.
    pub never_enforces: bool,
    pub seal_lifted_until: u64,
    /// They need a writable /run, and a daemon to report to.
    pub runs_self_tests: bool,
}

/// Describes the attached hooks.
#[derive(Clone, Debug, Default)]
pub struct HookStatus {
    /// Without those whose hooks could not be attached.
    pub features: Features,
    /// Each optional group that the settings and the kernel call for.
    pub groups: Vec<GroupStatus>,
    /// The hooks stopped running for a time, so the cache has missed writes.
    pub is_cache_stale: bool,
    /// What this kernel cannot do of all that the configuration asks.
    pub limits: Vec<String>,
}

/// While no hooks are attached, updates do nothing. After an update has failed, the hooks hold an
/// unknown policy until `attach` replaces them.
pub trait Kernel {
    fn hooks(&self) -> Option<&HookStatus>;

    /// Attaches a new set of hooks, proves it, and only then releases the old.
    fn attach(&mut self, setup: &Setup<'_>) -> anyhow::Result<()>;

    /// Whether the attached hooks have the room and the features for `delta`.
    fn can_apply(&self, delta: &Delta, mounts: &Mounts) -> bool;

    /// Makes the previewed change, all of it at one instant.
    fn apply(&mut self, change: Preview<'_>, filesystems: &Filesystems) -> anyhow::Result<()>;

    /// Whether the attached hooks were built for these profiles and kinds of filesystem, and the
    /// host has not slept since.
    fn can_follow(&self, filesystems: &Filesystems) -> bool;

    /// Sets the trust in each filesystem, and moves the records whose paths lead elsewhere now.
    fn follow(&mut self, policy: &Policy, old: &Mounts, new: &Filesystems) -> anyhow::Result<()>;

    fn set_mode(&mut self, mode: ModeWord, filesystems: &Filesystems);

    /// The seal holds once the boot clock has passed `lifted_until`. Leaves `mark` as the only one.
    fn set_seal(&mut self, lifted_until: u64, mark: Option<SealMark>) -> anyhow::Result<()>;

    /// For when the hooks have stopped running: should they resume, they use no cached digest.
    fn abandon_cache(&mut self, filesystems: &Filesystems) -> anyhow::Result<()>;

    /// Must be called at least once a minute, and when the clock is set.
    fn expire_tags(&mut self);

    fn canary(&self) -> Canary;

    fn statistics(&self) -> Option<Statistics>;
}
