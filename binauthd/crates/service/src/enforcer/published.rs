//! What the enforcer shows to other threads. It locks them out only to update memory, never while
//! it waits for the disk, the TPM or the kernel.

use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};

use binauth_host::sync::lock;
use binauth_policy::Policy;

use super::State;

pub(super) struct Published {
    state: Mutex<Arc<State>>,
    /// Too large to copy for each change.
    policy: RwLock<Policy>,
}

impl Published {
    pub(super) fn new(state: Arc<State>, policy: Policy) -> Self {
        Self {
            state: state.into(),
            policy: policy.into(),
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
    pub(super) fn update(&self, state: Arc<State>, change: impl FnOnce(&mut Policy)) {
        let mut policy = self.policy.write().unwrap_or_else(PoisonError::into_inner);
        change(&mut policy);
        self.set_state(state);
    }
}
