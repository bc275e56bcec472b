//! What the enforcer shows to other threads. It locks them out only to update memory, never while
//! it waits for the disk, the TPM or the kernel.

use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, Weak};

use binauth_host::sync::lock;
use binauth_policy::{Delta, Policy};

use super::State;

pub(super) struct Published {
    state: Mutex<Arc<State>>,
    /// Too large to copy for each change.
    policy: RwLock<Policy>,
    collectors: Mutex<Vec<Weak<Mutex<Delta>>>>,
}

impl Published {
    pub(super) fn new(state: Arc<State>, policy: Policy) -> Self {
        Self {
            state: state.into(),
            policy: policy.into(),
            collectors: Mutex::default(),
        }
    }

    pub(super) fn state(&self) -> Arc<State> {
        lock(&self.state).clone()
    }

    pub(super) fn policy(&self) -> RwLockReadGuard<'_, Policy> {
        self.policy.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn set_state(&self, state: Arc<State>) {
        *lock(&self.state) = state;
    }

    /// Whoever takes the policy and then the state sees both as they were, or both as they become.
    pub(super) fn update(&self, state: Arc<State>, delta: &Delta, serial: u64) {
        let mut policy = self.policy.write().unwrap_or_else(PoisonError::into_inner);
        policy.apply(delta);
        policy.serial = serial;
        for changes in lock(&self.collectors).iter().filter_map(Weak::upgrade) {
            lock(&changes).follow_with(delta);
        }
        self.set_state(state);
    }

    /// Every change from now on is joined to the result, while the policy is locked.
    pub(super) fn collect_changes(&self) -> Arc<Mutex<Delta>> {
        let (changes, mut collectors) = (Arc::default(), lock(&self.collectors));
        collectors.retain(|collector| collector.strong_count() > 0);
        collectors.push(Arc::downgrade(&changes));
        changes
    }
}
