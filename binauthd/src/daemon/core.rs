//! The daemon's state, and keeping the kernel in step with it.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use binauth_common::state::ModeWord;
use jiff::Timestamp;
use tracing::{error, info, warn};

use crate::{
    config::Config,
    control::protocol::{CacheStatus, Status},
    host::{file::open_regular, filesystems::Filesystems, processes},
    kernel::{self, Canary, Hooks, KernelError, Prober, Setup, Statistics},
    policy::{Delta, Mode, ModeSetting, Policy, View},
    store::Store,
    sys,
};

/// Far less than a dentry's sequence number needs to wrap.
const TAG_LIFETIME: Duration = Duration::from_secs(120);

/// `binauth=` on the kernel command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BootSwitch {
    Audit,
    Off,
}

pub(super) struct Core {
    pub(super) config: Config,
    /// Why the configuration in use is not the one on disk.
    pub(super) config_fault: Option<String>,
    pub(super) store: Store,
    pub(super) policy: Policy,
    pub(super) filesystems: Filesystems,
    /// Absent under `binauth=off`.
    pub(super) hooks: Option<Hooks>,
    /// Why the kernel may hold another policy than the store.
    kernel_fault: Option<String>,
    switch: Option<BootSwitch>,
    /// When the stored mode reverts, on the hooks' clock, which nobody can set.
    deadline: Option<u64>,
    tags_expired: Instant,
}

impl Core {
    pub(super) fn start(
        config: Config,
        config_fault: Option<String>,
        store: Store,
        policy: Policy,
        switch: Option<BootSwitch>,
    ) -> anyhow::Result<Self> {
        let mut core = Self {
            filesystems: Filesystems::read(&config).context("cannot read the mount table")?,
            config,
            config_fault,
            store,
            policy,
            hooks: None,
            kernel_fault: None,
            switch,
            deadline: None,
            tags_expired: Instant::now(),
        };
        core.push_mode();
        if switch != Some(BootSwitch::Off) {
            core.attach(None, 0)?;
        }
        Ok(core)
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
        let setup = Setup {
            view: self.view(),
            mode: self.mode_word(),
            upcoming,
            cache_capacity,
        };
        self.hooks = Some(Hooks::attach(&setup, |prober| {
            self.guard_mapped_files(prober)
        })?);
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

    fn rebuild_kernel(&mut self, cache_capacity: u32) -> anyhow::Result<()> {
        let result = self
            .attach(None, cache_capacity)
            .context("the kernel may not hold the stored policy");
        if let Err(fault) = &result {
            let fault = format!("{fault:#}");
            if self.kernel_fault.as_ref() != Some(&fault) {
                error!("{fault}");
            }
            self.kernel_fault = Some(fault);
        }
        result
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
        self.mode_word().enforces(kernel::boot_time())
    }

    /// Hands the stored mode and its deadline to the hooks.
    pub(super) fn push_mode(&mut self) {
        self.deadline = self.policy.mode().revert.map(|revert| {
            let left = revert.at.duration_since(Timestamp::now()).as_nanos();
            kernel::boot_time().saturating_add(left.try_into().unwrap_or(0))
        });
        if let Some(hooks) = &self.hooks {
            hooks.set_mode(self.mode_word());
        }
    }

    /// Stores a reversion that the kernel has already made.
    pub(super) fn settle_deadline(&mut self) {
        if self
            .deadline
            .is_none_or(|deadline| deadline > kernel::boot_time())
        {
            return;
        }
        let mode = self.policy.mode().final_mode();
        let delta = self.policy.plan_mode(ModeSetting::lasting(mode));
        // If this fails, the stored deadline still has the same effect.
        if self.store.commit(&mut self.policy, &delta).is_ok() {
            self.deadline = None;
            warn!("the deadline has passed; back in {mode} mode");
        }
    }

    /// Measures whether the hooks run. Hooks that were off have missed writes, so their cache is
    /// abandoned, and replaced when they are back.
    fn fly_canary(&mut self) -> Canary {
        let Some(hooks) = &mut self.hooks else {
            return Canary::Unnoticed;
        };
        let canary = hooks.prober().canary();
        match (canary == Canary::Unnoticed, hooks.cache_is_stale()) {
            (true, false) => {
                error!("NOT ENFORCING: {}", KernelError::Inert);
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
        self.fly_canary();
        self.follow_mounts();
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
        if usage.is_crowded(cache_capacity.into())
            && (cache_capacity as usize) < 6 * self.policy.record_count()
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

    pub(super) fn status(&mut self) -> Status {
        self.settle_deadline();
        let canary = self.fly_canary();
        let mode = if self.enforces() {
            Mode::Enforce
        } else {
            Mode::Audit
        };
        let revert = self.policy.mode().revert;
        let is_inert = self.hooks.is_some() && canary == Canary::Unnoticed;
        let cache = self.statistics().map(
            |Statistics {
                 counters,
                 usage,
                 cache_capacity,
             }| CacheStatus {
                hits: counters.tag_hits.iter().sum::<u64>() + counters.digest_hits,
                misses: counters.misses,
                entries: usage.root + usage.users,
                capacity: cache_capacity,
            },
        );
        Status {
            mode: if self.hooks.is_some() {
                mode.to_string()
            } else {
                "off".into()
            },
            enforcing: canary == Canary::Refused,
            hooks_live: canary != Canary::Unnoticed,
            reverts_at: revert.map(|revert| revert.at),
            reverts_to: revert.map(|revert| revert.to),
            boot_switch: self.switch.map(|switch| match switch {
                BootSwitch::Audit => "audit".into(),
                BootSwitch::Off => "off".into(),
            }),
            serial: self.policy.serial,
            records: self.policy.record_count(),
            cache: cache.unwrap_or_default(),
            tpm_key: self.store.is_key_sealed(),
            warnings: (is_inert.then(|| KernelError::Inert.to_string()).into_iter())
                .chain(self.kernel_fault.clone())
                .chain(self.config_fault.clone())
                .chain(self.store.warnings())
                .collect(),
            version: env!("CARGO_PKG_VERSION").into(),
        }
    }
}
