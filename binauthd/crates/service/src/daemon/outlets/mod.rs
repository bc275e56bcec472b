//! Where refusals and changes are announced. Each outlet has a queue and a thread, so one that has
//! stopped reading costs records, which are counted, and never time.

mod audit;
mod journal;
mod queue;

use std::{io, time::Duration};

use binauth_host::audit::Record;

pub(super) use self::journal::JournalEntry;
use self::{audit::Senders, queue::Queue};
use crate::history::Entry;

#[derive(Default)]
pub(super) struct Outlets {
    pub(super) journal: Queue<JournalEntry>,
    /// Each with the login user that it is to carry.
    pub(super) audit: Queue<(Option<u32>, Record)>,
}

impl Outlets {
    pub(super) fn start() -> io::Result<Self> {
        let mut senders = Senders::default();
        Ok(Self {
            journal: Queue::start("journal", journal::sender()?)?,
            audit: Queue::start("audit", move |(auid, record)| senders.send(auid, record))?,
        })
    }

    pub(super) fn journal(&self, entry: JournalEntry) {
        self.journal.push(entry);
    }

    pub(super) fn audit(&self, auid: Option<u32>, record: Record) {
        self.audit.push((auid, record));
    }

    pub(super) fn announce_change(&self, entry: &Entry) {
        self.audit(entry.actor.auid, entry.audit_record());
        self.journal(
            JournalEntry::change(entry)
                .field("SERIAL", Some(entry.serial))
                .field("ACTION", Some(entry.action))
                .field("BY", Some(entry.by))
                .field("UID", Some(entry.actor.uid))
                .field("AUID", entry.actor.auid)
                .field("SESSION", entry.actor.session)
                .field("COMMAND", Some(&entry.actor.command))
                .field("COMMENT", entry.comment.as_ref())
                .field("MODE", entry.mode)
                .field("ADDED", Some(entry.added))
                .field("REMOVED", Some(entry.removed)),
        );
    }

    /// Gives what is queued a moment to leave.
    pub(super) fn flush(&self) {
        self.journal.await_empty(Duration::from_secs(1));
        self.audit.await_empty(Duration::from_secs(1));
    }
}
