//! What the enforcer does without being asked for a change: starting, following mounts and time,
//! and keeping the hooks in working order.

use binauth_host::filesystems::Filesystems;
use binauth_kernel::{Canary, Kernel, KernelError};
use binauth_policy::config::Config;
use tracing::{error, info, warn};

use super::{Action, Change, Enforcer, Now, State, lockout::Essentials};
use crate::{
    control::protocol::Options,
    history::{Actor, Head, Initiator},
};

impl<K: Kernel> Enforcer<K> {
    /// Attaches the first hooks, unless the boot switch is off. After a failure, `status` says why
    /// there are none.
    pub(crate) fn attach_first_hooks(&mut self) -> anyhow::Result<()> {
        if !self.state.lacks_hooks() {
            return Ok(());
        }
        let (state, published) = (self.state.clone(), self.published.clone());
        let attached = self.attach(&state, (&*published.policy()).into(), None, 0);
        if let Err(fault) = &attached {
            self.note_kernel_fault(fault);
        }
        self.publish_health();
        attached
    }

    /// Settings also change without a reload, when the daemon starts with other files.
    pub(crate) fn note_settings(&mut self, earlier: Config, now: Now) {
        if !self.state.config.differences_from(&earlier).is_empty() {
            let action = Action::NoteSettings(earlier.into());
            let change = Change::new(action, Options::by(Initiator::Daemon), Actor::daemon());
            if let Err(fault) = self.change(change, now, &|| Essentials(Vec::new())) {
                error!("cannot add the new settings to the history: {fault:#}");
            }
        }
    }

    pub(crate) fn do_housekeeping(&mut self, is_boot: bool, now: Now) {
        let before = self.state.clone();
        let by = if is_boot {
            Initiator::Daemon
        } else {
            Initiator::Timer
        };
        let change = Change::new(
            Action::Housekeeping { is_boot },
            Options::by(by),
            Actor::daemon(),
        );
        // Even if this fails, the hooks keep to the deadlines that they were given.
        let outcome = self.change(change, now, &|| Essentials(Vec::new()));
        if outcome.is_err() {
            let serial = self.published.policy().serial;
            // The end of a pause seals the host, whether or not that can be stored.
            let _ = self.push_seal(&before, serial, now);
        }
        let had_failed = std::mem::replace(&mut self.has_housekeeping_failed, outcome.is_err());
        match outcome {
            Err(fault) if !had_failed => error!("cannot bring the store up to date: {fault:#}"),
            Ok(_) if before.has_mode_ended(now) => {
                warn!(
                    "the deadline has passed; back in {} mode",
                    self.state.mode.mode
                )
            }
            _ => {}
        }
    }

    /// Catches up with the mounts and the clock. Any user can bring this about, so it repeats
    /// nothing slow that has failed.
    pub(super) fn refresh(&mut self, filesystems: Filesystems, now: Now) {
        let next = State {
            filesystems: filesystems.into(),
            ..State::clone(&self.state)
        };
        if self.kernel_fault.is_none() {
            let published = self.published.clone();
            let (policy, old) = (published.policy(), &self.state.filesystems.mounts);
            if !self.kernel.can_follow(&next.filesystems)
                || self.kernel.follow(&policy, old, &next.filesystems).is_err()
            {
                // A failure is logged, shown by `status`, and tried again by the periodic check.
                let _ = self.rebuild_kernel(&next, (&*policy).into());
            }
        }
        self.publish(next);
        self.kernel.expire_tags();
        let is_due = self.state.has_mode_ended(now) || self.state.temporary.ended_by(now).is_some();
        if is_due && !self.has_housekeeping_failed {
            self.do_housekeeping(false, now);
        }
    }

    /// Acts on a canary. Hooks that were off have missed writes, so their cache is abandoned, and
    /// replaced once they are back.
    pub(super) fn check_hooks(&mut self, canary: Canary) {
        let Some(hooks) = self.kernel.hooks() else {
            return;
        };
        match (canary, hooks.is_cache_stale) {
            (Canary::Unnoticed, false) => {
                error!("NOT ENFORCING: {}", KernelError::Inert);
                if let Err(fault) = self.kernel.abandon_cache(&self.state.filesystems) {
                    error!("{fault:#}");
                }
            }
            (Canary::Refused | Canary::Noticed, true) if self.kernel_fault.is_none() => {
                if self.rebuild_as_it_is() {
                    info!("the hooks run again, with a fresh cache");
                }
            }
            _ => return,
        }
        self.publish_health();
    }

    /// Says whether that worked.
    fn rebuild_as_it_is(&mut self) -> bool {
        let (state, published) = (self.state.clone(), self.published.clone());
        self.rebuild_kernel(&state, (&*published.policy()).into())
            .is_ok()
    }

    pub(super) fn grow_cache_if_crowded(&mut self) {
        let (state, published) = (self.state.clone(), self.published.clone());
        let policy = published.policy();
        if !self.has_growth_failed
            && let Some(statistics) = self.kernel.statistics()
            && state.wants_larger_cache(&statistics, || policy.record_count())
        {
            let capacity = statistics.cache_capacity.saturating_mul(2);
            let grown = self.attach(&state, (&*policy).into(), None, capacity);
            self.has_growth_failed = grown.is_err();
            match grown {
                Ok(()) => info!(
                    "doubled the cache, which held {} entries",
                    statistics.usage.root + statistics.usage.users
                ),
                Err(fault) => error!("cannot grow the cache: {fault:#}"),
            }
            self.publish_health();
        }
    }

    /// Does all upkeep, and tries again whatever has failed.
    pub(super) fn periodic_check(&mut self, now: Now) {
        if let Ok(store) = self.storage.store() {
            // `status` warns for as long as this fails.
            let _ = store.catch_up(&self.published.policy());
        }
        self.do_housekeeping(false, now);
        if !self.is_history_trimmed
            && let Some(mut head) = Head::of(&self.published.policy())
        {
            let history = self.storage.history();
            self.is_history_trimmed = history.trim(&head).and(history.catch_up(&mut head)).is_ok();
        }
        self.check_hooks(self.kernel.canary());
        if self.state.lacks_hooks() {
            // `status` shows a failure.
            let _ = self.attach_first_hooks();
        } else if self.kernel_fault.is_some() {
            self.rebuild_as_it_is();
            self.publish_health();
        }
        self.has_growth_failed = false;
        self.grow_cache_if_crowded();
        self.kernel.expire_tags();
    }
}
