//! Carries what the hooks report to the history, the journal, the counters and the measurement list.

mod backlog;
mod describe;
mod history;
mod message;
mod queues;
mod reporter;
mod shares;

pub(super) use queues::{Events, Inboxes, Tally};
pub(super) use reporter::report;
