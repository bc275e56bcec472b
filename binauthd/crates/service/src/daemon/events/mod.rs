//! Carries what the hooks report to the history, the journal, the counters and the measurement list.
//!
//! One thread empties the ring buffer into queues, so that it has room whatever else is slow.

mod backlog;
mod describe;
mod history;
mod reporter;

use std::{
    collections::BTreeMap,
    fs::File,
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver, SyncSender, TrySendError},
    },
    time::Duration,
};

use binauth_common::event::{Hook, Kind};
use binauth_kernel::{KernelError, KernelEvent, Ring};
use binauth_policy::{Name, Reason, paths};
use rustix::event::{PollFd, PollFlags, poll};

use self::{backlog::Backlog, history::History};
use super::{lock, measure, measurer::Measurer};
use crate::control::{Event, Verdict};
pub(super) use backlog::list;
pub(super) use history::read as read_history;
pub(super) use reporter::report;

const QUEUE_LEN: usize = 4096;
/// How long a request waits for events that came before it.
const FLUSH_PATIENCE: Duration = Duration::from_secs(20);

pub(super) enum Message {
    Kernel(Box<KernelEvent>),
    /// Answer once all earlier messages are handled. With `true`, also report folded repeats.
    Sync(bool, SyncSender<()>),
}

#[derive(Clone, Default)]
pub(super) struct Tally {
    /// Every refusal that reached the daemon.
    pub(super) refusals: BTreeMap<(Hook, Verdict, Reason), u64>,
    /// The same by profile, but for those that found the queue full.
    pub(super) by_profile: BTreeMap<(Name, Verdict), u64>,
    /// Those that did not reach the history.
    pub(super) dropped: u64,
    /// Lines that the rate limit kept from the journal.
    pub(super) unlogged: u64,
}

pub(super) struct Events {
    ring: Option<Mutex<Ring>>,
    queue: SyncSender<Message>,
    history: Mutex<History>,
    tally: Mutex<Tally>,
    backlog: Backlog,
    measurer: Arc<Measurer>,
}

/// What [`report`] and [`list`] read.
pub(super) struct Inboxes {
    pub(super) to_report: Receiver<Message>,
    pub(super) to_list: Receiver<Message>,
}

fn verdict(event: &KernelEvent) -> Option<Verdict> {
    matches!(event.kind, Kind::Denied | Kind::WouldDeny)
        .then(|| Verdict::new(event.reason, event.kind == Kind::Denied))
}

fn await_queue(queue: &SyncSender<Message>, unfold: bool) -> bool {
    let (done, wait) = mpsc::sync_channel(1);
    queue.send(Message::Sync(unfold, done)).is_ok() && wait.recv_timeout(FLUSH_PATIENCE).is_ok()
}

impl Events {
    pub(super) fn new(
        has_hooks: bool,
        measurer: Arc<Measurer>,
    ) -> Result<(Self, Inboxes), KernelError> {
        let (queue, to_report) = mpsc::sync_channel(QUEUE_LEN);
        let (backlog, to_list) = Backlog::new();
        let events = Self {
            ring: has_hooks.then(Ring::open).transpose()?.map(Mutex::new),
            queue,
            history: Mutex::new(History::new(paths::EVENTS.into())),
            tally: Mutex::default(),
            backlog,
            measurer,
        };
        Ok((events, Inboxes { to_report, to_list }))
    }

    /// Runs for as long as there is a ring buffer.
    pub(super) fn pump(&self) {
        let Some(Ok(readiness)) = self.ring.as_ref().map(|ring| lock(ring).readiness()) else {
            return;
        };
        loop {
            let _ = poll(&mut [PollFd::new(&readiness, PollFlags::IN)], None);
            self.drain();
        }
    }

    fn drain(&self) {
        let Some(ring) = &self.ring else { return };
        lock(ring).drain(|event| {
            if measure::is_wanted(event.kind, event.hook, event.reason)
                && self.measurer.is_open()
                && !self.backlog.push(&event)
            {
                self.measurer.gap("binauthd's queue was full");
            }
            if event.kind != Kind::Ran
                && let Err(TrySendError::Full(Message::Kernel(event))) =
                    self.queue.try_send(Message::Kernel(event.into()))
            {
                self.count_dropped(&event);
            }
        });
    }

    fn count(&self, hook: Hook, verdict: Verdict, reason: Reason) {
        *lock(&self.tally)
            .refusals
            .entry((hook, verdict, reason))
            .or_default() += 1;
    }

    fn count_for(&self, profile: Name, verdict: Verdict) {
        *lock(&self.tally)
            .by_profile
            .entry((profile, verdict))
            .or_default() += 1;
    }

    fn count_dropped(&self, event: &KernelEvent) {
        if let Some(verdict) = verdict(event) {
            self.count(event.hook, verdict, event.reason);
            lock(&self.tally).dropped += 1;
        }
    }

    /// Brings the history up to this moment.
    pub(super) fn flush(&self) {
        self.drain();
        await_queue(&self.queue, true);
    }

    /// Brings the measurement list up to this moment, and says whether that was done in time.
    pub(super) fn flush_measurements(&self) -> bool {
        self.drain();
        await_queue(&self.backlog.queue, false)
    }

    /// The last of both flushes. Later events stay in the ring buffer, for the next daemon.
    pub(super) fn close(&self) -> bool {
        self.drain();
        std::mem::forget(self.ring.as_ref().map(lock));
        await_queue(&self.queue, true);
        await_queue(&self.backlog.queue, false)
    }

    pub(super) fn tally(&self) -> Tally {
        self.drain();
        await_queue(&self.queue, false);
        lock(&self.tally).clone()
    }

    /// The history's files and, if asked for, every event after them.
    pub(super) fn history_and_sequel(
        &self,
        follow: bool,
    ) -> (Vec<std::io::Take<File>>, Option<Receiver<Event>>) {
        let mut history = lock(&self.history);
        (history.files(), follow.then(|| history.follow()))
    }
}
