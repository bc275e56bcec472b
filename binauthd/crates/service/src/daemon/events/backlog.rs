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
use binauth_host::sync::lock;
use binauth_kernel::KernelEvent;
use binauth_policy::{Digest, FilePlace, Reason};

use super::{
    describe::{Digests, host_path_of_file, readable_path},
    message::Message,
};
use crate::{
    attest::{Entry, Kind},
    daemon::measurer::Measurer,
    enforcer::{Handle, State},
};

/// How many distinct files may wait.
const LEN: usize = 16_384;

type DedupKey = (EventKind, FilePlace, u64, Option<Digest>);

fn dedup_key(event: &KernelEvent) -> DedupKey {
    (event.kind, event.file.clone(), event.inode, event.sha256)
}

pub(crate) struct Backlog {
    pub(super) queue: SyncSender<Message>,
    /// What is in the queue already, since audit mode reports a file at every run.
    waiting: Mutex<HashSet<DedupKey>>,
}

impl Backlog {
    pub(super) fn new() -> (Self, Receiver<Message>) {
        let (queue, inbox) = mpsc::sync_channel(LEN);
        let waiting = Mutex::default();
        (Self { queue, waiting }, inbox)
    }

    /// Says whether there was room.
    pub(super) fn push(&self, event: &KernelEvent) -> bool {
        let (mut waiting, key) = (lock(&self.waiting), dedup_key(event));
        let message = || Message::Kernel(event.clone().into());
        waiting.contains(&key) || self.queue.try_send(message()).is_ok() && waiting.insert(key)
    }

    /// Runs for as long as the daemon.
    pub(in crate::daemon) fn measure(
        &self,
        enforcer: &Handle,
        measurer: &Measurer,
        inbox: Receiver<Message>,
    ) {
        let mut digests = Digests::new();
        for message in inbox {
            match message {
                Message::Kernel(event) => {
                    lock(&self.waiting).remove(&dedup_key(&event));
                    measurer.add(entry(&enforcer.state(), &event, &mut digests));
                }
                Message::Barrier { done, .. } => drop(done.send(())),
            }
        }
    }
}

fn entry(state: &State, event: &KernelEvent, digests: &mut Digests) -> Entry {
    let path = host_path_of_file(state, event);
    let (kind, sha256) = match (event.kind, event.reason) {
        // The file may have changed since, so a later digest must never clear what ran.
        (EventKind::Ran, _) => (Kind::Ran, event.sha256),
        (_, Reason::InUse) => (Kind::WouldDeny, None),
        // Opening a file that a writer is after could make that writer fail.
        (_, Reason::OpenForWrite) => (Kind::WouldDeny, event.sha256),
        _ => {
            let mut hash = || {
                digests.of(
                    &readable_path(state, event)?,
                    &state.filesystems.mounts,
                    event,
                )
            };
            (Kind::WouldDeny, event.sha256.or_else(|| Some(hash()?.0)))
        }
    };
    Entry {
        path: path.or_else(|| Some(event.file.path.as_path().into())),
        hook: Some(event.hook.to_string()),
        ..Entry::new(kind, sha256)
    }
}
