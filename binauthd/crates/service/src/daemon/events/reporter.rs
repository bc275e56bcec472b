//! Folds repeats, applies the rate limits, and writes events out.

use std::{
    collections::HashMap,
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::{Duration, Instant},
};

use binauth_common::event::{Hook, Kind};
use binauth_host::containers::Containers;
use binauth_kernel::KernelEvent;
use binauth_policy::{Digest, FilePlace, Reason};
use tracing::warn;

use super::{
    Message,
    describe::{Digests, describe, host_path, is_in_container, wall_time},
    verdict,
};
use crate::{
    control::{Event, Verdict},
    daemon::{Daemon, limit::Limit, lock},
};

/// The first of a kind is reported at once; its repeats are reported together after this long.
const FOLD_WINDOW: Duration = Duration::from_secs(5);
/// Events per user that enter the history.
const HISTORY_BURST: u64 = 2000;
const HISTORY_PER_SECOND: u64 = 10;
/// Users whose IDs are equal modulo this share a limit, which bounds the table. Root has its own.
const USER_BUCKETS: u32 = 251;
const JOURNAL_BURST: u64 = 50;
const JOURNAL_PER_SECOND: u64 = 2;

/// What makes two refusals the same: file, content, program, user, cgroup and outcome.
type Likeness = (
    FilePlace,
    Option<Digest>,
    FilePlace,
    u32,
    String,
    Hook,
    Verdict,
    Reason,
);

struct Reporter<'a> {
    daemon: &'a Daemon,
    digests: Digests,
    containers: Containers,
    /// Each with the count of its unreported repeats.
    recent: HashMap<Likeness, Event>,
    window_end: Option<Instant>,
    history_limits: HashMap<Option<u32>, Limit>,
    journal_limit: Limit,
    unlogged: u64,
}

pub(in crate::daemon) fn report(daemon: &Daemon, inbox: &Receiver<Message>) {
    let mut reporter = Reporter {
        daemon,
        digests: Digests::new(),
        containers: Containers::default(),
        recent: HashMap::new(),
        window_end: None,
        history_limits: HashMap::new(),
        journal_limit: Limit::new(JOURNAL_BURST, JOURNAL_PER_SECOND),
        unlogged: 0,
    };
    loop {
        let wait = reporter.window_end.map_or(Duration::MAX, |end| {
            end.saturating_duration_since(Instant::now())
        });
        match inbox.recv_timeout(wait) {
            Ok(Message::Kernel(event)) => reporter.take(&event),
            Ok(Message::Sync(unfold, done)) => {
                if unfold {
                    reporter.unfold();
                }
                let _ = done.send(());
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if reporter
            .window_end
            .take_if(|end| *end <= Instant::now())
            .is_some()
        {
            reporter.unfold();
            reporter.admit_to_gaps();
        }
    }
}

impl Reporter<'_> {
    fn take(&mut self, event: &KernelEvent) {
        let Daemon { events, warmer, .. } = self.daemon;
        let mut core = self.daemon.core();
        let local_path = host_path(&core.filesystems.mounts, &event.file).filter(|_| {
            core.filesystems.is_local(event.file.device) && !is_in_container(&core, event)
        });
        let profile = core.config.profiles.numbered(event.profile).name.clone();
        if event.kind == Kind::Used {
            core.grow_crowded_cache();
        }
        drop(core);
        match (local_path.clone(), event.kind, event.reason) {
            (Some(path), Kind::Used, _) => warmer.note_use(path),
            (Some(path), Kind::Changed, _) | (Some(path), _, Reason::DigestUnavailable) => {
                warmer.recheck(path)
            }
            _ => {}
        }
        let Some(verdict) = verdict(event).filter(|_| !event.is_cli_canary()) else {
            return;
        };
        self.window_end
            .get_or_insert_with(|| Instant::now() + FOLD_WINDOW);
        // Opening a file that a writer is after could make that writer fail again.
        let involves_writer = matches!(event.reason, Reason::InUse | Reason::OpenForWrite);
        events.count_for(profile, verdict);
        let content = local_path
            // What the seal protects has no digest that anyone should see.
            .filter(|_| !involves_writer && event.reason != Reason::Sealed)
            .and_then(|path| self.digests.of(&path, event));
        let sha256 = content.map(|(digest, _)| digest);
        let likeness = (
            event.file.clone(),
            sha256,
            event.exe.clone(),
            event.uid,
            event.cgroup.clone(),
            event.hook,
            verdict,
            event.reason,
        );
        if let Some(repeat) = self.recent.get_mut(&likeness) {
            (repeat.time, repeat.pid, repeat.parent_pid) =
                (wall_time(event.time), event.pid, event.parent_pid);
            repeat.count += 1;
            return events.count(repeat.hook, verdict, repeat.reason);
        }
        let bucket = (event.uid != 0).then_some(event.uid % USER_BUCKETS);
        let limit = self
            .history_limits
            .entry(bucket)
            .or_insert_with(|| Limit::new(HISTORY_BURST, HISTORY_PER_SECOND));
        if !limit.allows(1) {
            return events.count_dropped(event);
        }
        let container = self.containers.identify(&event.cgroup);
        let described = describe(&self.daemon.core(), event, verdict, content, container);
        events.count(described.hook, verdict, described.reason);
        self.write(&described);
        self.recent.insert(
            likeness,
            Event {
                count: 0,
                ..described
            },
        );
    }

    fn unfold(&mut self) {
        let mut repeats = Vec::from_iter(
            self.recent
                .drain()
                .map(|(_, event)| event)
                .filter(|event| event.count > 0),
        );
        repeats.sort_by_key(|event| event.time);
        repeats.iter().for_each(|event| self.write(event));
    }

    fn write(&mut self, event: &Event) {
        let events = &self.daemon.events;
        if lock(&events.history).append(event).is_err() {
            lock(&events.tally).dropped += event.count;
        }
        if self.journal_limit.allows(1) {
            warn!("{event}");
        } else {
            self.unlogged += 1;
            lock(&events.tally).unlogged += 1;
        }
    }

    fn admit_to_gaps(&mut self) {
        if self.unlogged > 0 {
            warn!(
                "{} more events were not logged; `binauth events` shows them",
                std::mem::take(&mut self.unlogged)
            );
        }
    }
}
