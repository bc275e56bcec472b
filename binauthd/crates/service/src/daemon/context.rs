//! What the daemon's threads share.

use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use super::{
    events::Events, hasher::BackgroundHasher, logging::Log, measurer::Measurer,
    poll_status::LastPoll, rate_limit::RateLimit,
};
use crate::enforcer::Handle;

pub(super) struct Daemon {
    pub(super) enforcer: Handle,
    pub(super) events: Events,
    pub(super) measurer: Arc<Measurer>,
    pub(super) hasher: BackgroundHasher,
    pub(super) log: Log,
    pub(super) last_poll: LastPoll,
    /// Tells the poller and the metrics endpoint of each reload.
    pub(super) reloads: watch::Sender<()>,
    /// Why the metrics endpoint is down, if it is.
    pub(super) metrics_fault: Mutex<Option<String>>,
    /// On the journal lines for `binauth run`.
    pub(super) join_limit: Mutex<RateLimit>,
}

impl Daemon {
    pub(super) fn new(
        enforcer: Handle,
        events: Events,
        measurer: Arc<Measurer>,
        hasher: BackgroundHasher,
        log: Log,
    ) -> Self {
        Self {
            enforcer,
            events,
            measurer,
            hasher,
            log,
            last_poll: LastPoll::default(),
            reloads: watch::Sender::new(()),
            metrics_fault: Mutex::default(),
            join_limit: RateLimit::new(50, 2).into(),
        }
    }
}
