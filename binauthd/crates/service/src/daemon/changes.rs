//! Every change takes the same steps: the lock-out check, the store, the kernel.

use anyhow::Context;
use binauth_common::profile::Features;
use binauth_host::{config, filesystems::Filesystems};
use binauth_policy::{Delta, Item, ModeSetting, paths};
use tracing::info;

use super::{
    core::Core,
    held,
    lockout::{self, Essentials, LockOut},
    startup,
};
use crate::control::protocol::{Options, Summary};

impl Core {
    pub(super) fn summary(&self, changed: bool, options: Options) -> Summary {
        Summary {
            changed,
            dry_run: options.dry_run,
            serial: self.policy.serial,
            ..Summary::default()
        }
    }

    pub(super) fn commit(&mut self, delta: &Delta, options: Options) -> anyhow::Result<Summary> {
        if delta.changes_content() {
            self.storage.store()?;
        }
        let new_mode = delta.added.last().and_then(|item| match item {
            Item::Mode(setting) => Some(*setting),
            _ => None,
        });
        let reconfiguration = self.reconfiguration(delta)?;
        // Signers and a bundle's profiles are both documents.
        let mut items = delta.added.iter().chain(&delta.removed);
        if items.any(|item| matches!(item, Item::Document { .. })) {
            let config = (reconfiguration.as_ref()).map_or(&self.config, |new| &new.config);
            (self.policy).preview(delta, |policy| lockout::require_way_out(config, policy))?;
        }
        if !options.force {
            let filesystems = reconfiguration.as_ref().map(|new| &new.filesystems);
            self.check_lock_out(delta, new_mode, filesystems)?;
        }
        let count = |items: &std::collections::BTreeSet<Item>| {
            items
                .iter()
                .filter(|item| matches!(item, Item::Record(_) | Item::ImageFile(_) | Item::Ban(_)))
                .count()
        };
        let (added, removed) = (count(&delta.added), count(&delta.removed));
        if !delta.is_empty() && !options.dry_run {
            let applied = match reconfiguration {
                Some(new) => self.apply_with(delta, new),
                None => self.apply(delta, new_mode),
            };
            self.measure_state();
            applied?;
            let mode = new_mode
                .map(|setting| format!(", mode {}", setting.mode))
                .unwrap_or_default();
            let forced = if options.force { ", forced" } else { "" };
            info!(
                "policy serial {}: {added} added, {removed} removed{mode}{forced}",
                self.policy.serial
            );
        }
        Ok(Summary {
            added,
            removed,
            ..self.summary(!delta.is_empty(), options)
        })
    }

    fn check_lock_out(
        &mut self,
        delta: &Delta,
        new_mode: Option<ModeSetting>,
        new_filesystems: Option<&Filesystems>,
    ) -> Result<(), LockOut> {
        // A pause in enforcement is how an administrator mends things, so it is never declined.
        let starts_enforcing =
            new_mode.is_some_and(|setting| setting.mode == binauth_policy::Mode::Enforce);
        let essentials = if starts_enforcing {
            Essentials::read(self)
        } else if delta.can_refuse_more() || new_filesystems.is_some() {
            let next = new_filesystems.unwrap_or(&self.filesystems);
            Essentials::read(self).at_stake(self, next.view(&self.policy))
        } else {
            return Ok(());
        };
        self.policy.preview(delta, |policy| {
            essentials.require(new_filesystems.unwrap_or(&self.filesystems).view(policy))
        })
    }

    fn apply(&mut self, delta: &Delta, new_mode: Option<ModeSetting>) -> anyhow::Result<()> {
        // Grown under the old policy: while two sets of hooks are attached, both must allow a file.
        let added = || delta.added.iter().filter_map(Item::record);
        let needs_pins =
            !self.features().has_any(Features::PINS) && added().any(|record| record.scope().pin);
        if (self.hooks.as_ref())
            .is_some_and(|hooks| needs_pins || !hooks.has_room_for(delta, &self.filesystems.mounts))
        {
            self.attach(Some(delta), 0)
                .context("cannot make room in the kernel; nothing was changed")?;
        }
        self.storage.commit(&mut self.policy, delta)?;
        let updated = self.update_kernel(|hooks, policy, filesystems| {
            hooks.apply(delta, policy, &filesystems.mounts)
        });
        if let Some(prober) = self.prober().filter(|_| held::is_needed(self.features())) {
            let removed = || delta.removed.iter().filter_map(Item::record);
            self.held.release(removed());
            let left = removed().flat_map(|record| self.policy.records_at(&record.path));
            let features = self.features();
            self.held
                .hold(added().chain(left), features, &self.filesystems, &prober);
        }
        if let Some(setting) = new_mode {
            // Files may have been enrolled while they were mapped.
            if let Some(prober) = self.prober().filter(|_| setting.ever_enforces()) {
                self.guard_mapped_files(&prober);
            }
            self.push_mode();
        }
        self.keep_seal();
        updated.context("the change is stored, and binauthd keeps trying to apply it")
    }

    pub(super) fn rekey(
        &mut self,
        options: Options,
        sealing: crate::store::Sealing,
    ) -> anyhow::Result<Summary> {
        self.require_unsealed()?;
        if !options.dry_run {
            self.storage.store_mut()?.rekey(&self.policy, sealing)?;
            if self.features().has_any(Features::SEAL) {
                self.keep_seal();
                self.attach(None, 0)
                    .context("the seal does not cover the new key")?;
            }
            info!("the store has a new host key");
        }
        Ok(self.summary(true, options))
    }

    pub(super) fn reload(&mut self, options: Options) -> anyhow::Result<Summary> {
        let config =
            config::load(paths::CONFIG_DIR.as_ref())?.with_bundle(&self.config.from_bundle)?;
        let filesystems = Filesystems::read(&config).context("cannot read the mount table")?;
        let distrusts_more = self
            .filesystems
            .trusted
            .keys()
            .any(|device| !filesystems.trusted.contains_key(device));
        let changed = config != self.config;
        if changed {
            self.require_unsealed()?;
            lockout::require_way_out(&config, &self.policy)?;
        }
        if (distrusts_more || config.profiles != self.config.profiles) && !options.force {
            let next = filesystems.view(&self.policy);
            Essentials::read(self).at_stake(self, next).require(next)?;
        }
        if !options.dry_run {
            let earlier = std::mem::replace(&mut self.config, config);
            if let Err(fault) = self.set_filesystems(filesystems) {
                self.config = earlier;
                self.follow_mounts();
                return Err(fault);
            }
            startup::remember(&self.config);
            self.config_fault = None;
            self.keep_seal();
            self.measure_state();
        }
        Ok(self.summary(changed, options))
    }
}
