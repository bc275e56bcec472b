//! Carries what the hooks have allowed to the log of runs and to the days of last use. None of that
//! shares a buffer, a thread or a file with refusals.

use std::{collections::VecDeque, path::PathBuf, sync::Mutex, time::Duration};

use binauth_common::{
    event::{Hook, Kind},
    profile::Features,
};
use binauth_host::{containers::Containers, sync::lock};
use binauth_kernel::{KernelEvent, Ring};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{
    describe::{describe, host_path_of_file, wall_time},
    log::EventLog,
    queues::Events,
    start::Start,
};
use crate::{control::Verdict, daemon::last_use::LastUses, enforcer::Handle};

const MAX_FILE_LEN: u64 = 64 << 20;
/// How many starts are remembered, to notice one that comes twice.
const MAX_RECENT: usize = 32;

pub(crate) struct Runs {
    ring: Option<Mutex<Ring>>,
    labels: Mutex<Labels>,
    pub(crate) log: EventLog,
    pub(crate) last_uses: LastUses,
}

#[derive(Default)]
struct Labels {
    containers: Containers,
    recent: VecDeque<Start>,
}

impl Labels {
    /// While the hooks are being replaced, both sets report each start.
    fn is_repeat(&mut self, start: Start) -> bool {
        let is_repeat = self.recent.iter().any(|other| other.is(&start));
        self.recent.truncate(MAX_RECENT);
        self.recent.push_front(start);
        is_repeat
    }
}

impl Runs {
    pub(crate) fn new(ring: Option<Ring>, log_file: PathBuf, last_uses: LastUses) -> Self {
        Self {
            ring: ring.map(Mutex::new),
            labels: Mutex::default(),
            log: EventLog::new(log_file, MAX_FILE_LEN),
            last_uses,
        }
    }

    /// Runs for as long as there is a ring buffer.
    pub(crate) fn read_ring(&self, enforcer: &Handle, events: &Events) {
        let Some(Ok(readiness)) = self.ring.as_ref().map(|ring| lock(ring).readiness()) else {
            return;
        };
        loop {
            let logs_runs = enforcer.state().features().has_any(Features::RUNS);
            let pause = Timespec {
                tv_sec: if logs_runs { 1 } else { 15 },
                tv_nsec: 0,
            };
            let _ = poll(&mut [PollFd::new(&readiness, PollFlags::IN)], Some(&pause));
            self.flush(enforcer, events);
        }
    }

    /// Brings the log and the last uses up to this moment.
    pub(crate) fn flush(&self, enforcer: &Handle, events: &Events) {
        if let Some(ring) = &self.ring {
            events.drain();
            lock(ring).drain(|event| self.take(enforcer, events, &event));
        }
    }

    /// The last flush. Later reports stay in the ring buffer, for the next daemon.
    pub(crate) fn close(&self, enforcer: &Handle, events: &Events) {
        self.flush(enforcer, events);
        std::mem::forget(self.ring.as_ref().map(lock));
        self.log.await_written(Duration::from_secs(20));
        self.last_uses.save();
    }

    fn take(&self, enforcer: &Handle, events: &Events, event: &KernelEvent) {
        let state = enforcer.state();
        if let Some(path) = host_path_of_file(&state, event) {
            let cgroup = (event.hook == Hook::Exec).then_some(&*event.cgroup);
            let time = wall_time(event.time);
            self.last_uses
                .note(&enforcer.policy(), path, event.sha256, cgroup, time);
        }
        let (mut labels, start) = (lock(&self.labels), Start::of(event));
        let is_refused = lock(&events.refused_starts)
            .iter()
            .any(|refused| refused.is(&start));
        if event.kind == Kind::Started && !is_refused && !labels.is_repeat(start) {
            let container = labels.containers.identify(&event.cgroup);
            let run = describe(
                &state,
                &enforcer.policy(),
                event,
                Verdict::Allowed,
                None,
                container,
            );
            self.log.append(run);
        }
    }
}
