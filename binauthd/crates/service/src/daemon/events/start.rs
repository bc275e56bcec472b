//! Tells whether two reports are of one attempt to start a file.

use binauth_kernel::KernelEvent;

/// In nanoseconds. Process IDs are used again, but not this soon.
const LONGEST_EXEC: u64 = 10_000_000_000;

pub(super) struct Start {
    identity: (u32, u16, u64),
    time: u64,
}

impl Start {
    pub(super) fn of(event: &KernelEvent) -> Self {
        Self {
            identity: (event.pid, event.execs, event.inode),
            time: event.time,
        }
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        self.identity == other.identity && self.time.abs_diff(other.time) < LONGEST_EXEC
    }
}
