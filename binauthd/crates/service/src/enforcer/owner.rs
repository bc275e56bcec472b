//! The enforcer, and how it gives the kernel a whole new set of hooks.

use std::sync::Arc;

use anyhow::Context;
use binauth_common::profile::Features;
use binauth_kernel::{Kernel, SealMark, Setup};
use binauth_policy::{Delta, Policy, Preview};
use tracing::error;

use super::{Now, State, Storage, published::Published, temporary::Temporary};
use crate::history::Entry;

pub(crate) struct Enforcer<K> {
    pub(super) kernel: K,
    pub(super) storage: Storage,
    /// As it was last published.
    pub(super) state: Arc<State>,
    pub(super) published: Arc<Published>,
    pub(super) kernel_fault: Option<String>,
    /// Any user can set off housekeeping or a larger cache. Once either has failed, it waits for
    /// the periodic check.
    pub(super) has_housekeeping_failed: bool,
    pub(super) has_growth_failed: bool,
    pub(super) is_history_trimmed: bool,
    /// Is told of each change that has been stored.
    pub(crate) announce: Box<dyn Fn(&Entry) + Send>,
}

impl<K: Kernel> Enforcer<K> {
    /// Leaves the kernel as it is.
    pub(crate) fn new(
        kernel: K,
        storage: Storage,
        policy: Policy,
        mut state: State,
        now: Now,
    ) -> Self {
        state.set_mode(policy.mode(), now);
        state.temporary = Temporary::of((&policy).into(), &state.temporary, now);
        state.storage = storage.status();
        let state = Arc::new(state);
        Self {
            kernel,
            storage,
            published: Published::new(state.clone(), policy).into(),
            state,
            kernel_fault: None,
            has_housekeeping_failed: false,
            has_growth_failed: false,
            is_history_trimmed: true,
            announce: Box::new(|_| ()),
        }
    }

    /// Takes `next` as the state, with the health of the store and the kernel as it is now.
    pub(super) fn adopt(&mut self, next: State) -> Arc<State> {
        self.state = Arc::new(State {
            storage: self.storage.status(),
            hooks: self.kernel.hooks().cloned(),
            kernel_fault: self.kernel_fault.clone(),
            ..next
        });
        self.state.clone()
    }

    pub(super) fn publish(&mut self, next: State) {
        let state = self.adopt(next);
        self.published.set_state(state);
    }

    pub(super) fn publish_health(&mut self) {
        self.publish(State::clone(&self.state));
    }

    /// Replaces the hooks with a set that holds `state` and `policy`.
    pub(super) fn attach(
        &mut self,
        state: &State,
        policy: Preview<'_>,
        upcoming: Option<&Delta>,
        cache_capacity: u32,
    ) -> anyhow::Result<()> {
        self.kernel.attach(&Setup {
            policy,
            filesystems: &state.filesystems,
            mode: state.mode_word(),
            upcoming,
            cache_capacity,
            // The fallback has no key to lift a seal, which would keep root from the store.
            postponed: Features::NONE.union_if(self.storage.is_fallback(), Features::SEAL),
            never_enforces: state.environment.switch.is_some(),
            seal_lifted_until: state.seal_lifted_until,
            runs_self_tests: true,
        })?;
        self.kernel_fault = None;
        Ok(())
    }

    /// [`Self::attach`], for hooks that are out of step. After a failure they stay so.
    pub(super) fn rebuild_kernel(
        &mut self,
        state: &State,
        policy: Preview<'_>,
    ) -> anyhow::Result<()> {
        self.attach(state, policy, None, 0)
            .context("the kernel may not hold the stored policy")
            .inspect_err(|fault| self.note_kernel_fault(fault))
    }

    pub(super) fn note_kernel_fault(&mut self, fault: &anyhow::Error) {
        let fault = format!("{fault:#}");
        if self.kernel_fault.as_ref() != Some(&fault) {
            error!("{fault}");
        }
        self.kernel_fault = Some(fault);
    }

    /// Tells the hooks until when the seal is lifted, and marks them as those of this store.
    pub(super) fn push_seal(&mut self, state: &State, serial: u64, now: Now) -> anyhow::Result<()> {
        let Ok(store) = self.storage.store() else {
            return Ok(());
        };
        let is_sealed = state.has_seal() && state.enforces(now) && self.kernel.hooks().is_some();
        let mark = is_sealed.then(|| SealMark {
            store: store.fingerprint(),
            serial,
        });
        self.kernel
            .set_seal(state.seal_lifted_until, mark)
            .context("cannot mark the hooks as sealed")
    }
}
