//! Sends audit records in the name of the user who logged in.
//!
//! `ausearch` goes by the login user that the kernel stamps on a record, which is that of the
//! sending thread and can be set only once. So each login user gets a thread.

use std::{
    collections::{HashMap, hash_map::Entry},
    fs, io,
    sync::mpsc::{self, Receiver, Sender},
    thread,
};

use binauth_host::audit::Record;

const MAX_THREADS: usize = 64;

type Thread = (Sender<Record>, Receiver<io::Result<()>>);

#[derive(Default)]
pub(super) struct Senders(HashMap<u32, Thread>);

impl Senders {
    pub(super) fn send(&mut self, auid: Option<u32>, record: Record) -> io::Result<()> {
        let Some(auid) = auid else {
            return record.send();
        };
        if self.0.len() >= MAX_THREADS && !self.0.contains_key(&auid) {
            self.0.clear();
        }
        let (records, results) = match self.0.entry(auid) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(spawn(auid)?),
        };
        records.send(record).map_err(io::Error::other)?;
        results.recv().map_err(io::Error::other)?
    }
}

fn spawn(auid: u32) -> io::Result<Thread> {
    let ((records, inbox), (outbox, results)) = (mpsc::channel::<Record>(), mpsc::channel());
    thread::Builder::new().name("audit".into()).spawn(move || {
        let is_stamped = fs::write("/proc/thread-self/loginuid", auid.to_string()).is_ok();
        for record in inbox {
            let record = if is_stamped {
                record
            } else {
                record.plain("sauid", auid)
            };
            let _ = outbox.send(record.send());
        }
    })?;
    Ok((records, results))
}
