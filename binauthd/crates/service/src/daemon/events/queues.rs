//! One thread empties the ring buffer into queues, so that it has room whatever else is slow.

use std::{
    collections::{BTreeMap, VecDeque},
    path::PathBuf,
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver, SyncSender, TrySendError},
    },
    time::Duration,
};

use binauth_common::event::{Hook, Kind};
use binauth_host::{subordinate::SubordinateIds, sync::lock};
use binauth_kernel::{KernelEvent, Ring};
use binauth_policy::{Name, Reason};
use rustix::event::{PollFd, PollFlags, poll};

use super::{
    backlog::Backlog,
    image_refusals::ImageRefusals,
    log::EventLog,
    message::{Message, await_queue},
    shares::Shares,
    start::Start,
};
use crate::{
    control::Verdict,
    daemon::{measure, measurer::Measurer},
};

const MAX_FILE_LEN: u64 = 8 << 20;
const MAX_REFUSED_STARTS: usize = 256;
const QUEUE_LEN: usize = 16_384;
/// How long a request waits for events that came before it.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(20);
/// Within the ten seconds that Prometheus gives a scrape.
const TALLY_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub(crate) struct Tally {
    /// Every refusal that reached the daemon.
    pub(crate) refusals: BTreeMap<(Hook, Verdict, Reason), u64>,
    /// The same by profile, but for those that found the queue full.
    pub(crate) by_profile: BTreeMap<(Name, Verdict), u64>,
    /// Those that a full queue or a rate limit kept from the log.
    pub(crate) dropped: u64,
    /// Lines that the rate limit kept from the journal.
    pub(crate) unlogged: u64,
}

pub(crate) struct Events {
    ring: Option<Mutex<Ring>>,
    queue: SyncSender<Message>,
    pub(crate) log: EventLog,
    pub(super) tally: Mutex<Tally>,
    pub(super) shares: Mutex<Shares>,
    /// The latest that passed the check of their content, and then failed that of their privileges.
    pub(super) refused_starts: Mutex<VecDeque<Start>>,
    pub(crate) image_refusals: ImageRefusals,
    pub(crate) backlog: Backlog,
    measurer: Arc<Measurer>,
}

/// The queues' other ends.
pub(crate) struct Inboxes {
    pub(crate) to_report: Receiver<Message>,
    pub(crate) to_measure: Receiver<Message>,
}

pub(super) fn verdict(event: &KernelEvent) -> Option<Verdict> {
    matches!(event.kind, Kind::Denied | Kind::WouldDeny)
        .then(|| Verdict::new(event.reason, event.kind == Kind::Denied))
}

impl Events {
    pub(crate) fn new(
        ring: Option<Ring>,
        log_file: PathBuf,
        measurer: Arc<Measurer>,
    ) -> (Self, Inboxes) {
        let (queue, to_report) = mpsc::sync_channel(QUEUE_LEN);
        let (backlog, to_measure) = Backlog::new();
        let events = Self {
            ring: ring.map(Mutex::new),
            queue,
            log: EventLog::new(log_file, MAX_FILE_LEN),
            tally: Mutex::default(),
            shares: Shares::new(SubordinateIds::of_host()).into(),
            refused_starts: Mutex::default(),
            image_refusals: ImageRefusals::default(),
            backlog,
            measurer,
        };
        (
            events,
            Inboxes {
                to_report,
                to_measure,
            },
        )
    }

    /// Runs for as long as there is a ring buffer.
    pub(crate) fn read_ring(&self) {
        let Some(Ok(readiness)) = self.ring.as_ref().map(|ring| lock(ring).readiness()) else {
            return;
        };
        loop {
            let _ = poll(&mut [PollFd::new(&readiness, PollFlags::IN)], None);
            self.drain();
        }
    }

    pub(super) fn drain(&self) {
        if let Some(ring) = &self.ring {
            lock(ring).drain(|event| self.enqueue(event));
        }
    }

    pub(crate) fn enqueue(&self, event: KernelEvent) {
        if measure::is_wanted(event.kind, event.hook, event.reason)
            && self.measurer.is_open()
            && !self.backlog.push(&event)
        {
            self.measurer.gap("binauthd's queue was full");
        }
        if event.kind == Kind::Ran {
            return;
        }
        if event.reason == Reason::GainedPrivilege {
            let mut refused = lock(&self.refused_starts);
            refused.truncate(MAX_REFUSED_STARTS);
            refused.push_front(Start::of(&event));
        }
        if !lock(&self.shares).of(event.uid).enqueue() {
            self.count_dropped(&event);
        } else if let Err(TrySendError::Full(Message::Kernel(event))) =
            self.queue.try_send(Message::Kernel(event.into()))
        {
            lock(&self.shares).of(event.uid).dequeue();
            self.count_dropped(&event);
        }
    }

    pub(super) fn count(&self, hook: Hook, verdict: Verdict, reason: Reason) {
        *lock(&self.tally)
            .refusals
            .entry((hook, verdict, reason))
            .or_default() += 1;
    }

    pub(super) fn count_for(&self, profile: Name, verdict: Verdict) {
        *lock(&self.tally)
            .by_profile
            .entry((profile, verdict))
            .or_default() += 1;
    }

    pub(super) fn count_dropped(&self, event: &KernelEvent) {
        if let Some(verdict) = verdict(event) {
            self.count(event.hook, verdict, event.reason);
            lock(&self.tally).dropped += 1;
            lock(&self.shares).of(event.uid).dropped += 1;
        }
    }

    /// Brings the log up to this moment.
    pub(crate) fn flush(&self) {
        self.drain();
        await_queue(&self.queue, true, FLUSH_TIMEOUT);
    }

    /// Brings the measurement list up to this moment, and says whether that was done in time.
    pub(crate) fn flush_measurements(&self) -> bool {
        if !self.measurer.is_open() {
            return true;
        }
        self.drain();
        await_queue(&self.backlog.queue, false, FLUSH_TIMEOUT)
    }

    /// The last of both flushes. Later events stay in the ring buffer, for the next daemon.
    pub(crate) fn close(&self) -> bool {
        self.drain();
        std::mem::forget(self.ring.as_ref().map(lock));
        await_queue(&self.queue, true, FLUSH_TIMEOUT);
        self.log.await_written(FLUSH_TIMEOUT);
        await_queue(&self.backlog.queue, false, FLUSH_TIMEOUT)
    }

    pub(crate) fn tally(&self) -> Tally {
        self.drain();
        await_queue(&self.queue, false, TALLY_TIMEOUT);
        lock(&self.tally).clone()
    }
}
