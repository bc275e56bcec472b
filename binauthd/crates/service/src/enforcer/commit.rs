//! Carries changes out, each in the same four steps:
//!
//! 1. Prepare the kernel, so that what it cannot take never reaches the store or the next boot.
//! 2. Write the store. From here on the change counts.
//! 3. Put the change in force in the kernel.
//! 4. Publish it, so that whoever sees the new serial can rely on the kernel having it.

use std::collections::BTreeSet;

use anyhow::Context;
use binauth_common::profile::Features;
use binauth_kernel::Kernel;
use binauth_policy::{Delta, Item, Policy, Preview};
use tracing::{info, warn};

use super::{
    Action, Change, Enforcer, Now, Refusal, State,
    lockout::Essentials,
    plan::{Facts, Plan, plan},
    seal::Challenge,
};
use crate::{
    control::protocol::{Options, Summary},
    store::KeyProtection,
};

/// A change that was made or, in a dry run, planned.
pub(crate) struct Outcome {
    pub(crate) summary: Summary,
    pub(crate) delta: Delta,
}

/// How much of a change the kernel has before the store does.
#[derive(Clone, Copy, PartialEq)]
enum Prepared {
    Nothing,
    Configuration,
    Everything,
}

impl<K: Kernel> Enforcer<K> {
    pub(super) fn change(
        &mut self,
        change: Change,
        now: Now,
        essentials: &dyn Fn() -> Essentials,
    ) -> anyhow::Result<Outcome> {
        let (options, before) = (change.options, self.state.clone());
        let last_change = match change.action {
            Action::Undo => self.storage.store()?.last_change()?,
            _ => None,
        };
        let is_housekeeping = matches!(change.action, Action::Housekeeping { .. });
        let is_about_seal = matches!(change.action, Action::Unseal(_) | Action::Seal);
        let facts = Facts {
            now,
            essentials,
            last_change,
        };
        let plan = plan(&before, &self.published.policy(), facts, change)?;
        let changed = plan.changes_policy
            || plan.next.config != before.config
            || is_about_seal
                && plan.next.seal_lifted_until.max(now.boot)
                    != before.seal_lifted_until.max(now.boot);
        if !options.dry_run {
            self.commit(&plan, now)?;
        }

        let count = |items: &BTreeSet<Item>| {
            let is_counted =
                |item: &&Item| matches!(item, Item::Record(_) | Item::ImageFile(_) | Item::Ban(_));
            items.iter().filter(is_counted).count()
        };
        let (added, removed) = (count(&plan.delta.added), count(&plan.delta.removed));
        let summary = Summary {
            added,
            removed,
            ..self.summary(changed, options)
        };
        if plan.changes_policy && !options.dry_run && !is_housekeeping {
            let mode = plan
                .delta
                .new_mode()
                .map(|setting| format!(", mode {}", setting.mode));
            let forced = if options.force { ", forced" } else { "" };
            info!(
                "policy serial {}: {added} added, {removed} removed{}{forced}",
                summary.serial,
                mode.unwrap_or_default()
            );
        }
        Ok(Outcome {
            summary,
            delta: plan.delta,
        })
    }

    fn summary(&self, changed: bool, options: Options) -> Summary {
        Summary {
            changed,
            dry_run: options.dry_run,
            serial: self.published.policy().serial,
            ..Summary::default()
        }
    }

    fn commit(&mut self, plan: &Plan, now: Now) -> anyhow::Result<()> {
        let published = self.published.clone();
        let policy = published.policy();
        let after = policy.preview(&plan.delta);
        let stored = self.prepare_kernel(&plan.next, after).and_then(|prepared| {
            match self.storage.append(&policy, &plan.delta, plan.handling) {
                Ok(()) => Ok(prepared),
                Err(fault) => Err(self.roll_back_kernel(prepared, &policy, fault)),
            }
        });
        let prepared = stored.inspect_err(|_| self.publish_health())?;
        let is_stored = !plan.delta.is_empty() && !self.storage.is_fallback();
        let serial = policy.serial + u64::from(is_stored);
        let updated = if prepared == Prepared::Everything {
            Ok(())
        } else {
            self.update_kernel(&plan.next, after)
        };
        if plan.delta.new_mode().is_some() {
            self.kernel
                .set_mode(plan.next.mode_word(), &plan.next.filesystems);
        }
        let sealed = self.push_seal(&plan.next, serial, now);
        drop(policy);

        if let Some(seconds) = plan.next.seal_lifted_until.checked_sub(now.boot)
            && plan.next.seal_lifted_until != self.state.seal_lifted_until
        {
            warn!(
                "a signature has lifted the seal for {} seconds",
                seconds / 1_000_000_000
            );
        }
        published.update(self.adopt(plan.next.clone()), |policy| {
            policy.apply(&plan.delta);
            policy.serial = serial;
        });
        updated
            .and(sealed)
            .context("the change is stored, and binauthd keeps trying to apply it")
    }

    fn prepare_kernel(&mut self, next: &State, after: Preview<'_>) -> anyhow::Result<Prepared> {
        let (before, policy) = (self.state.clone(), after.before);
        if !self
            .kernel
            .can_apply(after.delta, &before.filesystems.mounts)
            && next.config == before.config
        {
            // With the old policy: while two sets of hooks are attached, both must allow a file.
            self.attach(&before, policy.into(), Some(after.delta), 0)
                .context("cannot make room in the kernel; nothing was changed")?;
        }
        if next.config == before.config || self.kernel.hooks().is_none() {
            return Ok(Prepared::Nothing);
        }
        if self.kernel_fault.is_none()
            && self.kernel.can_follow(&next.filesystems)
            && self
                .kernel
                .can_apply(after.delta, &before.filesystems.mounts)
        {
            match self
                .kernel
                .follow(policy, &before.filesystems.mounts, &next.filesystems)
            {
                Ok(()) => return Ok(Prepared::Configuration),
                Err(fault) => self.note_kernel_fault(&fault),
            }
        }
        self.attach(next, after, None, 0)
            .context("cannot put the new settings in force; nothing was changed")?;
        Ok(Prepared::Everything)
    }

    /// Changes the attached hooks' maps or, failing that, replaces the hooks.
    fn update_kernel(&mut self, next: &State, after: Preview<'_>) -> anyhow::Result<()> {
        if self.kernel.hooks().is_none() || after.delta.is_empty() {
            return Ok(());
        }
        if self.kernel_fault.is_none() && self.kernel.apply(after, &next.filesystems).is_ok() {
            return Ok(());
        }
        self.rebuild_kernel(next, after)
    }

    /// For a change that the store did not take. Gives the error to report.
    fn roll_back_kernel(
        &mut self,
        prepared: Prepared,
        policy: &Policy,
        fault: anyhow::Error,
    ) -> anyhow::Error {
        if prepared == Prepared::Nothing {
            return fault;
        }
        match self.rebuild_kernel(&self.state.clone(), policy.into()) {
            Ok(()) => fault.context("nothing was changed"),
            Err(worse) => fault.context(format!("{worse:#}")),
        }
    }

    /// Gives the text whose signature lifts the seal for this long.
    pub(super) fn challenge(&mut self, seconds: u32) -> anyhow::Result<String> {
        if !self.state.has_seal() {
            return Err(Refusal::NoSealToLift.into());
        }
        let challenge = Challenge::new(seconds)?;
        self.publish(State {
            challenge: Some(challenge.clone()),
            ..State::clone(&self.state)
        });
        Ok(challenge.text)
    }

    /// Rewrites the store under a new key. The policy stays as it is.
    pub(super) fn rekey(
        &mut self,
        protection: KeyProtection,
        options: Options,
        now: Now,
    ) -> anyhow::Result<Summary> {
        if self.state.is_sealed(now) {
            return Err(Refusal::Sealed.into());
        }
        if !options.dry_run {
            let replaced = self.replace_key(protection, now);
            self.publish_health();
            replaced?;
            info!("the store has a new host key");
        }
        Ok(self.summary(true, options))
    }

    fn replace_key(&mut self, protection: KeyProtection, now: Now) -> anyhow::Result<()> {
        let (state, published) = (self.state.clone(), self.published.clone());
        let policy = published.policy();
        self.storage.store()?.rekey(&policy, protection)?;
        // The seal knows the key's file by its inode.
        if state.features().has_any(Features::SEAL) {
            self.push_seal(&state, policy.serial, now)?;
            self.attach(&state, (&*policy).into(), None, 0)
                .context("the seal does not cover the new key")?;
        }
        Ok(())
    }
}
