//! Folds repeats, applies the rate limits, and writes events out.

use std::{
    collections::HashMap,
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::{Duration, Instant},
};

use binauth_common::event::{Hook, Kind};
use binauth_host::{containers::Containers, sync::lock};
use binauth_kernel::KernelEvent;
use binauth_policy::{Digest, FilePlace, Reason};
use tracing::warn;

use super::{
    describe::{Digests, describe, readable_path, wall_time},
    fields,
    message::Message,
    queues::{Events, verdict},
};
use crate::{
    control::{Event, Verdict},
    daemon::{hasher::BackgroundHasher, outlets::Outlets},
    enforcer::Handle,
};

/// The first of a kind is reported at once; its repeats are reported together after this long.
const FOLD_WINDOW: Duration = Duration::from_secs(5);

/// What makes two refusals the same: file, content, program, user and session, cgroup, arguments
/// and outcome.
type DedupKey = (
    FilePlace,
    Option<Digest>,
    FilePlace,
    (u32, Option<u32>),
    String,
    Vec<String>,
    Hook,
    Verdict,
    Reason,
);

struct Reporter<'a> {
    events: &'a Events,
    enforcer: &'a Handle,
    hasher: &'a BackgroundHasher,
    outlets: &'a Outlets,
    digests: Digests,
    containers: Containers,
    /// Each with the count of its unreported repeats.
    recent: HashMap<DedupKey, Event>,
    window_end: Option<Instant>,
}

pub(in crate::daemon) fn report(
    events: &Events,
    enforcer: &Handle,
    hasher: &BackgroundHasher,
    outlets: &Outlets,
    inbox: &Receiver<Message>,
) {
    let mut reporter = Reporter {
        events,
        enforcer,
        hasher,
        outlets,
        digests: Digests::new(),
        containers: Containers::default(),
        recent: HashMap::new(),
        window_end: None,
    };
    loop {
        let wait = reporter.window_end.map_or(Duration::MAX, |end| {
            end.saturating_duration_since(Instant::now())
        });
        match inbox.recv_timeout(wait) {
            Ok(Message::Kernel(event)) => reporter.take(&event),
            Ok(Message::Barrier {
                flush_repeats,
                done,
            }) => {
                if flush_repeats {
                    reporter.flush_repeats();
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
            reporter.flush_repeats();
            reporter.log_omissions();
        }
    }
}

/// For an event of the daemon's own, which no rate limit holds back.
pub(in crate::daemon) fn announce(events: &Events, outlets: &Outlets, event: &Event) {
    events.log.append(event.clone());
    outlets.audit(None, fields::for_audit(event));
    outlets.journal(fields::for_journal(event));
}

impl Reporter<'_> {
    fn take(&mut self, event: &KernelEvent) {
        let Self {
            events,
            enforcer,
            hasher,
            ..
        } = *self;
        lock(&events.shares).of(event.uid).dequeue();
        let state = enforcer.state();
        let local_path = readable_path(&state, event);
        if event.kind == Kind::Used {
            enforcer.request_room_in_cache();
        }
        match (local_path.clone(), event.kind, event.reason) {
            (Some(path), Kind::Used, _) => hasher.note_use(path),
            (Some(path), Kind::Changed, _) | (Some(path), _, Reason::DigestUnavailable) => {
                hasher.recheck(path)
            }
            (Some(path), _, Reason::Modified) => hasher.modified.suspect(path),
            _ => {}
        }
        let verdict = match verdict(event) {
            Some(verdict) if !event.is_cli_canary() && !event.is_emulation_probe() => verdict,
            _ => return,
        };
        self.window_end
            .get_or_insert_with(|| Instant::now() + FOLD_WINDOW);
        let profile = state.config.profiles.numbered(event.profile);
        events.count_for(profile.name.clone(), verdict);
        let content = match event.reason {
            // Opening a file that a writer is after could make that writer fail again.
            Reason::InUse | Reason::OpenForWrite => None,
            // What the seal protects has no digest that anyone should see.
            Reason::Sealed => None,
            _ => {
                local_path.and_then(|path| self.digests.of(&path, &state.filesystems.mounts, event))
            }
        };
        let sha256 = content.map(|(digest, _)| digest);
        let key = (
            event.file.clone(),
            sha256,
            event.exe.clone(),
            (event.uid, event.session),
            event.cgroup.clone(),
            event.arguments.clone(),
            event.hook,
            verdict,
            event.reason,
        );
        if let Some(repeat) = self.recent.get_mut(&key) {
            (repeat.time, repeat.pid, repeat.parent_pid) =
                (wall_time(event.time), event.pid, event.parent_pid);
            repeat.count += 1;
            return events.count(repeat.hook, verdict, repeat.reason);
        }
        if !lock(&events.shares).of(event.uid).log.allows(1) {
            return events.count_dropped(event);
        }
        let container = self.containers.identify(&event.cgroup);
        let mut described = describe(
            &state,
            &enforcer.policy(),
            event,
            verdict,
            content,
            container,
        );
        if described.reason == Reason::ImageNotEnrolled {
            let (reason, advice) = events.image_refusals.of(event.image);
            (described.reason, described.advice) = (reason, Some(advice));
        }
        events.count(described.hook, verdict, described.reason);
        self.write(&described);
        self.recent.insert(
            key,
            Event {
                count: 0,
                ..described
            },
        );
    }

    fn flush_repeats(&mut self) {
        let mut repeats: Vec<_> = self
            .recent
            .drain()
            .map(|(_, event)| event)
            .filter(|event| event.count > 0)
            .collect();
        repeats.sort_by_key(|event| event.time);
        repeats.iter().for_each(|event| self.write(event));
    }

    fn write(&mut self, event: &Event) {
        self.events.log.append(event.clone());
        self.outlets.audit(event.auid, fields::for_audit(event));
        let mut shares = lock(&self.events.shares);
        let share = shares.of(event.uid);
        if share.journal.allows(1) {
            drop(shares);
            self.outlets.journal(fields::for_journal(event));
        } else {
            share.unlogged += event.count;
            drop(shares);
            lock(&self.events.tally).unlogged += 1;
        }
    }

    fn log_omissions(&mut self) {
        let notices = lock(&self.events.shares).take_notices();
        notices.iter().for_each(|notice| warn!("{notice}"));
    }
}
