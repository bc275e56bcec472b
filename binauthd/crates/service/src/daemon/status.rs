//! The state of the host, as measured now.

use binauth_host::{
    boot::{self, BootSwitch},
    clock::boot_time,
};
use binauth_kernel::{Canary, KernelError, Statistics};
use binauth_policy::Mode;
use jiff::{SignedDuration, Timestamp};

use super::{core::Core, held};
use crate::control::protocol::{CacheStatus, ProfileStatus, Status};

impl Core {
    fn profile_statuses(&self) -> Vec<ProfileStatus> {
        Vec::from_iter(self.config.profiles.iter().map(|profile| ProfileStatus {
            name: profile.name.clone(),
            mode: if self.profile_enforces(profile) {
                Mode::Enforce
            } else {
                Mode::Audit
            },
            doors: profile.doors.clone(),
        }))
    }

    fn limits(&self) -> Vec<String> {
        let is_limited = held::is_needed(self.features());
        is_limited.then(|| held::LIMIT.into()).into_iter().collect()
    }

    fn unsealed_until(&self) -> Option<Timestamp> {
        let left = self.seal_lifted_until.checked_sub(boot_time())?;
        Timestamp::now()
            .checked_add(SignedDuration::from_nanos(left as i64))
            .ok()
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
        let is_held = self.lacks_hooks() && self.enforces() && boot::is_held();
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
            mode: if self.switch == Some(BootSwitch::Off) {
                "off".into()
            } else {
                mode.to_string()
            },
            enforcing: canary == Canary::Refused,
            hooks_live: canary != Canary::Unnoticed,
            reverts_at: revert.map(|revert| revert.at),
            reverts_to: revert.map(|revert| revert.to),
            boot_switch: self.switch.map(|switch| switch.to_string()),
            boot_held: is_held,
            fallback: self.storage.is_fallback(),
            serial: self.policy.serial,
            records: self.policy.record_count(),
            bundle: None,
            poll: None,
            signers_expire: None,
            measurements: self.measurer.status(),
            cache: cache.unwrap_or_default(),
            tpm_key: self.storage.is_key_sealed(),
            profiles: self.profile_statuses(),
            sealed: self.is_sealed(),
            unsealed_until: self.unsealed_until(),
            hook_groups: self.groups().into(),
            limits: self.limits(),
            warnings: (is_inert.then(|| KernelError::Inert.to_string()).into_iter())
                .chain(self.kernel_fault.clone())
                .chain(is_held.then(|| boot::HELD.into()))
                .chain(self.groups().iter().filter_map(|group| group.fault.clone()))
                .chain(self.config_fault.clone())
                .chain(self.storage.warnings())
                .collect(),
            version: env!("CARGO_PKG_VERSION").into(),
        }
    }
}
