//! The events that await the measurement list. They have a queue and a thread of their own, so
//! that no flood of refusals delays or displaces them.

use std::{
    collections::HashSet,
    sync::{
        Mutex,
        mpsc::{self, Receiver, SyncSender},
    },
};

use binauth_common::event::Kind as EventKind;
use binauth_kernel::KernelEvent;
use binauth_policy::{Digest, FilePlace, Reason};

use super::{
    Message,
    describe::{Digests, host_path, is_in_container},
};
use crate::{
    attest::{Entry, Kind},
    daemon::{Daemon, lock},
};

/// Distinct files.
const LEN: usize = 16_384;

type Likeness = (EventKind, FilePlace, u64, Option<Digest>);

fn likeness(event: &KernelEvent) -> Likeness {
    (event.kind, event.file.clone(), event.inode, event.sha256)
}

pub(super) struct Backlog {
    pub(super) queue: SyncSender<Message>,
    /// Audit mode reports a file at every run.
    waiting: Mutex<HashSet<Likeness>>,
}

impl Backlog {
    pub(super) fn new() -> (Self, Receiver<Message>) {
        let (queue, inbox) = mpsc::sync_channel(LEN);
        let waiting = Mutex::default();
        (Self { queue, waiting }, inbox)
    }

    /// Says whether there was room.
    pub(super) fn push(&self, event: &KernelEvent) -> bool {
        let (mut waiting, likeness) = (lock(&self.waiting), likeness(event));
        let message = || Message::Kernel(event.clone().into());
        waiting.contains(&likeness)
            || self.queue.try_send(message()).is_ok() && waiting.insert(likeness)
    }
}

pub(in crate::daemon) fn list(daemon: &Daemon, inbox: Receiver<Message>) {
    let mut digests = Digests::new();
    for message in inbox {
        match message {
            Message::Kernel(event) => {
                lock(&daemon.events.backlog.waiting).remove(&likeness(&event));
                daemon.measurer.add(entry(daemon, &event, &mut digests));
            }
            Message::Sync(_, done) => drop(done.send(())),
        }
    }
}

fn entry(daemon: &Daemon, event: &KernelEvent, digests: &mut Digests) -> Entry {
    let core = daemon.core();
    let path = host_path(&core.filesystems.mounts, &event.file);
    let path = path.filter(|_| !is_in_container(&core, event));
    let is_local = core.filesystems.is_local(event.file.device);
    drop(core);
    let (kind, sha256) = match (event.kind, event.reason) {
        // The file may have changed since, so a later digest must never clear what ran.
        (EventKind::Ran, _) => (Kind::Ran, event.sha256),
        (_, Reason::InUse) => (Kind::WouldDeny, None),
        // Opening a file that a writer is after could make that writer fail.
        (_, Reason::OpenForWrite) => (Kind::WouldDeny, event.sha256),
        _ => {
            let mut hash = || digests.of(path.as_ref().filter(|_| is_local)?, event);
            (Kind::WouldDeny, event.sha256.or_else(|| Some(hash()?.0)))
        }
    };
    Entry {
        path: path.or_else(|| Some(event.file.path.as_path().into())),
        hook: Some(event.hook.to_string()),
        ..Entry::new(kind, sha256)
    }
}
