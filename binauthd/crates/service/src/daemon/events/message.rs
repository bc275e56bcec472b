//! What travels in a queue of events.

use std::{
    sync::mpsc::{self, SyncSender},
    time::Duration,
};

use binauth_kernel::KernelEvent;

pub(crate) enum Message {
    Kernel(Box<KernelEvent>),
    /// Is answered once all earlier messages are handled.
    Barrier {
        flush_repeats: bool,
        done: SyncSender<()>,
    },
}

/// Waits until the queue's reader has handled all that is in it, and says whether that was in time.
pub(super) fn await_queue(
    queue: &SyncSender<Message>,
    flush_repeats: bool,
    timeout: Duration,
) -> bool {
    let (done, wait) = mpsc::sync_channel(1);
    queue
        .send(Message::Barrier {
            flush_repeats,
            done,
        })
        .is_ok()
        && wait.recv_timeout(timeout).is_ok()
}
