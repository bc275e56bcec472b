//! What the daemon's threads share.

use std::sync::{Arc, Mutex};

use binauth_host::sync::lock;
use tokio::sync::watch;

use super::{
    access_requests::AccessRequests,
    containers::Containers,
    events::{Events, Runs},
    hasher::BackgroundHasher,
    installs::Installs,
    kernel_watch::KernelWatch,
    logging::Log,
    measurer::Measurer,
    outlets::Outlets,
    poll_status::LastPoll,
    rate_limit::RateLimit,
};
use crate::enforcer::Handle;

pub(super) struct Daemon {
    pub(super) enforcer: Handle,
    pub(super) events: Events,
    pub(super) runs: Runs,
    pub(super) outlets: Arc<Outlets>,
    pub(super) access_requests: AccessRequests,
    pub(super) measurer: Arc<Measurer>,
    pub(super) hasher: BackgroundHasher,
    pub(super) installs: Installs,
    pub(super) containers: Containers,
    pub(super) log: Log,
    pub(super) kernel_watch: KernelWatch,
    pub(super) last_poll: LastPoll,
    /// Tells the poller and the metrics endpoint of each reload.
    pub(super) reloads: watch::Sender<()>,
    /// Why the metrics endpoint is down, if it is.
    pub(super) metrics_fault: Mutex<Option<String>>,
    /// On the journal lines for users' commands.
    line_limit: Mutex<RateLimit>,
}

impl Daemon {
    pub(super) fn new(
        enforcer: Handle,
        (events, runs): (Events, Runs),
        outlets: Arc<Outlets>,
        access_requests: AccessRequests,
        measurer: Arc<Measurer>,
        hasher: BackgroundHasher,
        log: Log,
    ) -> Self {
        Self {
            enforcer,
            events,
            runs,
            outlets,
            access_requests,
            measurer,
            hasher,
            log,
            installs: Installs::default(),
            containers: Containers::default(),
            kernel_watch: KernelWatch::default(),
            last_poll: LastPoll::default(),
            reloads: watch::Sender::new(()),
            metrics_fault: Mutex::default(),
            line_limit: RateLimit::new(50, 2).into(),
        }
    }

    pub(super) fn may_log_for_a_user(&self) -> bool {
        lock(&self.line_limit).allows(1)
    }
}
