//! How the last poll for a bundle went.

use std::sync::Mutex;

use binauth_host::sync::lock;
use binauth_trust::bundle::{PollState, PollStatus};
use jiff::Timestamp;
use tracing::{info, warn};

#[derive(Default)]
pub(super) struct LastPoll(Mutex<Option<PollStatus>>);

impl LastPoll {
    pub(super) fn status(&self) -> Option<PollStatus> {
        lock(&self.0).clone()
    }

    /// Logs the outcome if it is news.
    pub(super) fn note(&self, state: PollState, detail: Option<String>) {
        let mut status = lock(&self.0);
        let old = status.take();
        if old.as_ref().map(|old| &old.detail) != Some(&detail) {
            match &detail {
                Some(detail) if state.is_fault() => warn!("{detail}"),
                Some(detail) => info!("{detail}"),
                None => info!("this host has the bundle that its source offers"),
            }
        }
        let (reached, failures) = old.map_or((None, 0), |old| (old.reached, old.failures));
        let has_failed = state == PollState::Unreachable;
        *status = Some(PollStatus {
            state,
            detail,
            reached: if has_failed {
                reached
            } else {
                Some(Timestamp::now())
            },
            failures: failures + u64::from(has_failed),
        });
    }

    pub(super) fn clear(&self) {
        *lock(&self.0) = None;
    }
}
