//! Carries changes out, each in the same four steps:
//!
//! 1. Prepare the kernel, so that what it cannot take never reaches the store or the next boot.
//! 2. Write the history and the store. From here on the change counts.
//! 3. Put the change in force in the kernel.
//! 4. Publish it, so that whoever sees the new serial can rely on the kernel having it.

use anyhow::Context;
use binauth_common::profile::Features;
use binauth_kernel::Kernel;
use binauth_policy::{Delta, Policy, Preview};
use tracing::{info, warn};

use super::{
    Action, Change, Enforcer, Now, Refusal, State,
    lockout::Essentials,
    plan::{Facts, Plan, plan},
    seal::{self, Challenge},
};
use crate::{control::protocol::Summary, history::Head, store::KeyProtection};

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
        mut change: Change,
        now: Now,
        essentials: &dyn Fn() -> Essentials,
    ) -> anyhow::Result<Outcome> {
        let (before, dry_run) = (self.state.clone(), change.options.dry_run);
        let (history, head) = (self.storage.history(), Head::of(&self.published.policy()));
        let mut undone = None;
        match &mut change.action {
            Action::Undo(serial) => {
                self.storage.store()?;
                undone = history.read(head)?.to_undo(*serial, &seal::DOCUMENT)?;
            }
            Action::Restore(_, lines) => {
                *lines = history.read(head)?.lacking(std::mem::take(lines))
            }
            _ => {}
        }
        let facts = Facts {
            now,
            essentials,
            undone,
        };
        let mut plan = plan(&before, &self.published.policy(), facts, change)?;
        if !dry_run {
            self.commit(&mut plan, now)?;
        }
        let entry = plan.account.map(|account| account.entry);
        let summary = Summary {
            changed: plan.is_change,
            dry_run,
            serial: self.published.policy().serial,
            ..entry
                .map(|entry| Summary::of(&entry, &plan.delta))
                .unwrap_or_default()
        };
        Ok(Outcome {
            summary,
            delta: plan.delta,
        })
    }

    fn commit(&mut self, plan: &mut Plan, now: Now) -> anyhow::Result<()> {
        let Plan {
            delta,
            next,
            account,
            urgency,
            ..
        } = plan;
        let published = self.published.clone();
        let policy = published.policy();
        // The history's head is about to join it, and means nothing to the kernel.
        let concerns_kernel = !delta.is_empty();
        let stored = self
            .prepare_kernel(next, policy.preview(delta))
            .and_then(|prepared| {
                let append = |account| self.storage.append(&policy, delta, account, *urgency);
                match account.as_ref().map_or(Ok(()), append) {
                    Ok(()) => Ok(prepared),
                    Err(fault) => Err(self.roll_back_kernel(prepared, &policy, fault)),
                }
            });
        let prepared = stored.inspect_err(|_| self.publish_health())?;
        let serial = policy.serial + u64::from(account.is_some() && !self.storage.is_fallback());
        let updated = if prepared == Prepared::Everything || !concerns_kernel {
            Ok(())
        } else {
            self.update_kernel(next, policy.preview(delta))
        };
        if delta.new_mode().is_some() {
            self.kernel.set_mode(next.mode_word(), &next.filesystems);
        }
        let sealed = self.push_seal(next, serial, now);
        drop(policy);

        if let Some(account) = account {
            self.is_history_trimmed = false;
            (self.announce)(&account.entry);
        }
        if let Some(seconds) = next.seal_lifted_until.checked_sub(now.boot)
            && next.seal_lifted_until != self.state.seal_lifted_until
        {
            warn!(
                "a signature has lifted the seal for {} seconds",
                seconds / 1_000_000_000
            );
        }
        published.update(self.adopt(next.clone()), delta, serial);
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
        if self.kernel.hooks().is_none() {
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
        change: Change,
        now: Now,
    ) -> anyhow::Result<Summary> {
        self.storage.store()?;
        // First, so that no key is ever replaced without an entry in the history.
        let summary = self
            .change(change, now, &|| Essentials(Vec::new()))?
            .summary;
        if !summary.dry_run {
            let replaced = self.replace_key(protection, now);
            self.publish_health();
            replaced?;
            info!("the store has a new host key");
        }
        Ok(summary)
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
