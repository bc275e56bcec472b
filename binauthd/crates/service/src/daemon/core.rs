//! The daemon's state, and keeping the kernel in step with it.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use binauth_common::{profile::Features, state::ModeWord};
use binauth_host::{
    boot::BootSwitch, clock::boot_time, file::open_regular, filesystems::Filesystems, processes,
    sys,
};
use binauth_kernel::{Canary, GroupStatus, Hooks, KernelError, Prober, Setup, Statistics, fitness};
use binauth_policy::{Delta, Item, Mode, ModeSetting, Policy, Profile, View, config::Config};
use jiff::Timestamp;
use tracing::{error, info, warn};

use super::{held::Held, seal::Challenge, startup, storage::Storage};

/// Far less than a dentry's sequence number needs to wrap.
const TAG_LIFETIME: Duration = Duration::from_secs(120);

const MAX_CONTAINER_ENTRIES: usize = 1 << 19;

pub(super) struct Core {
    pub(super) config: Config,
    /// Why the configuration in use is not the one on disk.
    pub(super) config_fault: Option<String>,
    pub(super) storage: Storage,
    pub(super) policy: Policy,
    pub(super) filesystems: Filesystems,
    /// Absent under `binauth=off`, and in a held boot if they cannot be attached.
    pub(super) hooks: Option<Hooks>,
    /// Why the kernel may hold another policy than the store.
    pub(super) kernel_fault: Option<String>,
    pub(super) switch: Option<BootSwitch>,
    /// When the stored mode reverts, on the hooks' clock, which nobody can set.
    deadline: Option<u64>,
    tags_expired: Instant,
    pub(super) held: Held,
    pub(super) measurer: Arc<super::measurer::Measurer>,
    /// Whether the hooks were attached after overlayfs was loaded.
    has_seen_overlay: bool,
    pub(super) seal_lifted_until: u64,
    pub(super) challenge: Option<Challenge>,
}

impl Core {
    pub(super) fn start(
        config: Config,
        config_fault: Option<String>,
        storage: Storage,
        policy: Policy,
        switch: Option<BootSwitch>,
        seal_lifted_until: u64,
    ) -> anyhow::Result<Self> {
        let mut core = Self {
            filesystems: Filesystems::read(&config).context("cannot read the mount table")?,
            config,
            config_fault,
            storage,
            policy,
            hooks: None,
            kernel_fault: None,
            switch,
            deadline: None,
            tags_expired: Instant::now(),
            held: Held::default(),
            measurer: Arc::default(),
            has_seen_overlay: false,
            seal_lifted_until,
            challenge: None,
        };
        core.push_mode();
        if switch != Some(BootSwitch::Off) {
            if startup::may_lack_hooks() {
                core.try_first_attach();
            } else {
                core.attach(None, 0)?;
            }
        }
        core.keep_seal();
        Ok(core)
    }

    /// Whether there should be hooks, and are none.
    pub(super) fn lacks_hooks(&self) -> bool {
        self.hooks.is_none() && self.switch != Some(BootSwitch::Off)
    }

    /// Says whether the hooks are attached now. Otherwise `status` shows why not.
    pub(super) fn try_first_attach(&mut self) -> bool {
        let fitness = fitness::require(fitness::settings()).map_err(anyhow::Error::from);
        let Err(fault) = fitness.and_then(|()| Ok(self.attach(None, 0)?)) else {
            return true;
        };
        // Each attempt pins a cache.
        let _ = binauth_kernel::detach();
        self.note_kernel_fault(&fault);
        false
    }

    fn note_kernel_fault(&mut self, fault: &anyhow::Error) {
        let fault = format!("{fault:#}");
        if self.kernel_fault.as_ref() != Some(&fault) {
            error!("{fault}");
        }
        self.kernel_fault = Some(fault);
    }

    pub(super) fn view(&self) -> View<'_> {
        self.filesystems.view(&self.policy)
    }

    pub(super) fn prober(&self) -> Option<Arc<Prober>> {
        self.hooks.as_ref().map(|hooks| hooks.prober().clone())
    }

    /// Replaces the hooks with a set that holds the current state.
    pub(super) fn attach(
        &mut self,
        upcoming: Option<&Delta>,
        cache_capacity: u32,
    ) -> Result<(), KernelError> {
        let upcoming_records = upcoming
            .into_iter()
            .flat_map(|delta| &delta.added)
            .filter_map(Item::record);
        let has_pins = self
            .policy
            .records()
            .chain(upcoming_records)
            .any(|record| record.scope().pin);
        let setup = Setup {
            view: self.view(),
            mode: self.mode_word(),
            upcoming,
            cache_capacity,
            features: Features::NONE.and_if(has_pins, Features::PINS),
            // It has no key to lift it, and would keep the administrator from the store.
            postponed: Features::NONE.and_if(self.storage.is_fallback(), Features::SEAL),
            never_enforces: self.switch.is_some(),
            seal_lifted_until: self.seal_lifted_until,
            runs_self_tests: true,
        };
        let (mut held, outgoing) = (Held::default(), binauth_kernel::Outgoing::note());
        let hooks = Hooks::attach(&setup, |prober, features| {
            self.guard_mapped_files(prober);
            if features.has_any(Features::BY_PROGRAM) {
                self.hash_running_programs(prober);
            }
            held.hold(self.policy.records(), features, &self.filesystems, prober);
        })?;
        for fault in hooks.groups.iter().filter_map(|group| group.fault.as_ref()) {
            error!("{fault}");
        }
        (self.hooks, self.held) = (Some(hooks), held);
        outgoing.wait_until_gone();
        self.has_seen_overlay = binauth_kernel::is_overlay_loaded();
        self.kernel_fault = None;
        sys::release_free_memory();
        Ok(())
    }

    /// Files that were mapped before the hooks could pass them have no write guard yet.
    pub(super) fn guard_mapped_files(&self, prober: &Prober) {
        let mut seen = HashSet::new();
        for mapping in processes::mappings() {
            if self.filesystems.is_local(mapping.device)
                && seen.insert((mapping.device, mapping.inode, mapping.path))
            {
                // Fails only if the process has just ended.
                let _ = open_regular(&mapping.link).and_then(|file| prober.guard(&file));
            }
        }
    }

    /// A program's marks go by its digest, which a new cache lacks.
    fn hash_running_programs(&self, prober: &Prober) {
        for pid in processes::pids() {
            let program = open_regular(format!("/proc/{pid}/exe").as_ref());
            // The hooks decline a program on a filesystem that could make this hang.
            let _ = program.and_then(|file| prober.authenticate(&file));
        }
    }

    pub(super) fn features(&self) -> Features {
        self.hooks
            .as_ref()
            .map_or(Features::NONE, |hooks| hooks.features)
    }

    pub(super) fn groups(&self) -> &[GroupStatus] {
        self.hooks.as_ref().map_or(&[], |hooks| &hooks.groups)
    }

    /// Runs an update of the hooks' maps. If it fails, they are rebuilt whole.
    pub(super) fn update_kernel(
        &mut self,
        update: impl FnOnce(&mut Hooks, &Policy, &Filesystems) -> Result<(), KernelError>,
    ) -> anyhow::Result<()> {
        let Some(hooks) = &mut self.hooks else {
            return Ok(());
        };
        if self.kernel_fault.is_none() && update(hooks, &self.policy, &self.filesystems).is_ok() {
            return Ok(());
        }
        self.rebuild_kernel(0)
    }

    pub(super) fn rebuild_kernel(&mut self, cache_capacity: u32) -> anyhow::Result<()> {
        self.attach(None, cache_capacity)
            .context("the kernel may not hold the stored policy")
            .inspect_err(|fault| self.note_kernel_fault(fault))
    }

    pub(super) fn follow_mounts(&mut self) {
        match Filesystems::read(&self.config) {
            // A failure is logged, shown by `status`, and retried on patrol.
            Ok(filesystems) => drop(self.set_filesystems(filesystems)),
            Err(error) => error!("cannot read the mount table: {error}"),
        }
    }

    pub(super) fn set_filesystems(&mut self, filesystems: Filesystems) -> anyhow::Result<()> {
        let old = std::mem::replace(&mut self.filesystems, filesystems);
        let has_new_overlay = !self.has_seen_overlay
            && !self.features().has_any(Features::OVERLAY)
            && self
                .filesystems
                .mounts
                .iter()
                .any(|mount| mount.kind == "overlay")
            && binauth_kernel::is_overlay_loaded();
        if (self.hooks.as_ref())
            .is_some_and(|hooks| has_new_overlay || !hooks.are_for(&self.config.profiles))
        {
            return self.rebuild_kernel(0);
        }
        self.update_kernel(|hooks, policy, new| {
            hooks.set_filesystems(&new.trusted)?;
            hooks.remount(policy, &old.mounts, &new.mounts)
        })
    }

    fn mode_word(&self) -> ModeWord {
        let setting = self.policy.mode();
        let enforces = |mode| mode == Mode::Enforce && self.switch.is_none();
        ModeWord::new(
            enforces(setting.mode),
            self.deadline.unwrap_or(0),
            enforces(setting.final_mode()),
        )
    }

    pub(super) fn enforces(&self) -> bool {
        self.mode_word().enforces(boot_time())
    }

    pub(super) fn profile_enforces(&self, profile: &Profile) -> bool {
        self.switch.is_none() && profile.word.enforces(self.enforces())
    }

    /// Hands the stored mode and its deadline to the hooks.
    pub(super) fn push_mode(&mut self) {
        self.deadline = self.policy.mode().revert.map(|revert| {
            let left = revert.at.duration_since(Timestamp::now()).as_nanos();
            boot_time().saturating_add(left.try_into().unwrap_or(0))
        });
        if let Some(hooks) = &self.hooks {
            hooks.set_mode(self.mode_word());
        }
    }

    /// Stores a reversion that the kernel has already made.
    pub(super) fn settle_deadline(&mut self) {
        if self.deadline.is_none_or(|deadline| deadline > boot_time()) {
            return;
        }
        let mode = self.policy.mode().final_mode();
        let delta = self.policy.plan_mode(ModeSetting::lasting(mode));
        // If this fails, the stored deadline still has the same effect.
        if self.storage.commit(&mut self.policy, &delta).is_ok() {
            self.deadline = None;
            warn!("the deadline has passed; back in {mode} mode");
        }
    }

    /// Measures whether the hooks run. Hooks that were off have missed writes, so their cache is
    /// abandoned, and replaced when they are back.
    pub(super) fn fly_canary(&mut self) -> Canary {
        let Some(hooks) = &mut self.hooks else {
            return Canary::Unnoticed;
        };
        let canary = hooks.prober().canary();
        match (canary == Canary::Unnoticed, hooks.cache_is_stale()) {
            (true, false) => {
                error!("NOT ENFORCING: {}", KernelError::Inert);
                self.measurer.gap(super::measure::NO_HOOKS);
                if let Err(fault) = hooks.abandon_cache(&self.filesystems.trusted) {
                    error!("{:#}", anyhow::Error::from(fault));
                }
            }
            (false, true) if self.rebuild_kernel(0).is_ok() => {
                info!("the hooks run again, with a fresh cache")
            }
            _ => {}
        }
        canary
    }

    pub(super) fn patrol(&mut self) {
        self.settle_deadline();
        self.keep_seal();
        self.fly_canary();
        self.follow_mounts();
        self.measure_state();
        self.grow_crowded_cache();
        if let Some(hooks) = self
            .hooks
            .as_mut()
            .filter(|_| self.tags_expired.elapsed() > TAG_LIFETIME)
        {
            hooks.expire_tags();
            self.tags_expired = Instant::now();
        }
    }

    /// Doubles the cache, up to a size at which one user could own every enrolled file. Beyond that
    /// the crowd is not enrolled files, and the quotas hold it back.
    pub(super) fn grow_crowded_cache(&mut self) {
        let Some(Statistics {
            usage,
            cache_capacity,
            ..
        }) = self.statistics()
        else {
            return;
        };
        // Each container has an entry of its own for each file that it uses.
        let for_containers = if self.features().has_any(Features::CONTAINERS) {
            MAX_CONTAINER_ENTRIES
        } else {
            0
        };
        if usage.is_crowded(cache_capacity.into())
            && (cache_capacity as usize) < (6 * self.policy.record_count()).max(for_containers)
        {
            match self.attach(None, cache_capacity.saturating_mul(2)) {
                Ok(()) => info!(
                    "doubled the cache, which held {} entries",
                    usage.root + usage.users
                ),
                Err(fault) => error!("cannot grow the cache: {:#}", anyhow::Error::from(fault)),
            }
        }
    }

    pub(super) fn statistics(&self) -> Option<Statistics> {
        self.hooks.as_ref()?.statistics().ok()
    }
}
