//! Carries what the hooks report to the event log, the journal, the audit log, the counters and the
//! measurement list.

mod backlog;
mod describe;
mod fields;
mod image_refusals;
mod log;
mod message;
mod queues;
mod reporter;
mod runs;
mod shares;
mod start;

pub(super) use image_refusals::UNCOVERED;
pub(super) use queues::{Events, Inboxes, Tally};
pub(super) use reporter::{announce, report};
pub(super) use runs::Runs;
