//! Everything in force besides the records. It is small, so each change makes a new one.

use std::sync::Arc;

use binauth_common::{profile::Features, state::ModeWord};
use binauth_host::{boot::BootSwitch, filesystems::Filesystems};
use binauth_kernel::{GroupStatus, HookStatus, Statistics};
use binauth_policy::{Mode, ModeSetting, Profile, config::Config};

use super::{
    Environment, Now,
    seal::{self, Challenge},
    storage::StorageStatus,
    temporary::Temporary,
};

/// Each container has a cache entry of its own for each file that it uses.
const MAX_CONTAINER_ENTRIES: usize = 1 << 19;
/// One user may fill a quarter of the cache, which counts as crowded at three quarters of that.
const ENTRIES_PER_RECORD: usize = 6;

#[derive(Clone)]
pub(crate) struct State {
    pub(crate) environment: Arc<Environment>,
    pub(crate) config: Arc<Config>,
    /// Why the configuration in force is not the one on disk.
    pub(crate) config_fault: Option<String>,
    pub(crate) filesystems: Arc<Filesystems>,
    pub(crate) mode: ModeSetting,
    /// When that mode reverts, on the boot clock.
    pub(super) deadline: Option<u64>,
    pub(crate) temporary: Temporary,
    /// The boot time until which a signature has lifted the seal, or 0.
    pub(crate) seal_lifted_until: u64,
    pub(super) challenge: Option<Challenge>,
    pub(crate) storage: StorageStatus,
    /// Absent under `binauth=off`, and in a held boot if they cannot be attached.
    pub(crate) hooks: Option<HookStatus>,
    /// Why the kernel may hold another policy than the store.
    pub(crate) kernel_fault: Option<String>,
}

impl State {
    pub(crate) fn new(environment: Environment, config: Config, filesystems: Filesystems) -> Self {
        Self {
            environment: environment.into(),
            config: config.into(),
            config_fault: None,
            filesystems: filesystems.into(),
            mode: ModeSetting::default(),
            deadline: None,
            temporary: Temporary::default(),
            seal_lifted_until: 0,
            challenge: None,
            storage: StorageStatus::default(),
            hooks: None,
            kernel_fault: None,
        }
    }

    pub(super) fn set_mode(&mut self, setting: ModeSetting, now: Now) {
        self.mode = setting;
        self.deadline = setting.revert.map(|revert| now.boot_time_of(revert.at));
    }

    pub(super) fn set_config(&mut self, config: Config) {
        self.filesystems = self.filesystems.with_config(&config).into();
        self.config = config.into();
    }

    /// The mode as the hooks take it.
    pub(super) fn mode_word(&self) -> ModeWord {
        let enforces = |mode| mode == Mode::Enforce && self.environment.switch.is_none();
        let deadline = self.deadline.unwrap_or(0);
        ModeWord::new(
            enforces(self.mode.mode),
            deadline,
            enforces(self.mode.final_mode()),
        )
    }

    pub(crate) fn has_mode_ended(&self, now: Now) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= now.boot)
    }

    pub(crate) fn enforces(&self, now: Now) -> bool {
        self.mode_word().enforces(now.boot)
    }

    pub(crate) fn profile_enforces(&self, profile: &Profile, now: Now) -> bool {
        self.environment.switch.is_none() && profile.word.enforces(self.enforces(now))
    }

    /// The fallback policy has no key to lift a seal, and so is never sealed.
    pub(super) fn has_seal(&self) -> bool {
        seal::is_configured(&self.config) && self.storage.fallback.is_none()
    }

    /// Whether a change needs a signature now.
    pub(crate) fn is_sealed(&self, now: Now) -> bool {
        self.has_seal() && self.enforces(now) && now.boot >= self.seal_lifted_until
    }

    /// Whether there should be hooks, and are none.
    pub(crate) fn lacks_hooks(&self) -> bool {
        self.hooks.is_none() && self.environment.switch != Some(BootSwitch::Off)
    }

    pub(crate) fn features(&self) -> Features {
        self.hooks
            .as_ref()
            .map_or(Features::NONE, |hooks| hooks.features)
    }

    pub(crate) fn groups(&self) -> &[GroupStatus] {
        self.hooks.as_ref().map_or(&[], |hooks| &hooks.groups)
    }

    pub(crate) fn is_cache_stale(&self) -> bool {
        self.hooks
            .as_ref()
            .is_some_and(|hooks| hooks.is_cache_stale)
    }

    /// The cache grows until one user could own every enrolled file. A larger crowd is not of
    /// enrolled files, and the quotas hold it back.
    pub(super) fn wants_larger_cache(
        &self,
        statistics: &Statistics,
        records: impl FnOnce() -> usize,
    ) -> bool {
        let capacity = statistics.cache_capacity as usize;
        let has_containers = self.features().has_any(Features::CONTAINERS);
        statistics.usage.is_crowded(capacity as u64)
            && (has_containers && capacity < MAX_CONTAINER_ENTRIES
                || capacity < ENTRIES_PER_RECORD * records())
    }
}
