//! Reads the history, and follows its chain back from the head.

use std::{
    collections::{BTreeSet, HashSet},
    fs::File,
    io::{self, BufRead, BufReader, Read},
};

use binauth_policy::{Digest, Record};
use memchr::memmem;

use super::{
    directory::History,
    entry::Entry,
    file,
    head::Head,
    step::{Line, Step},
};

pub(crate) struct Kept {
    pub(crate) entry: Entry,
    /// The chain from the head reaches it.
    pub(crate) is_verified: bool,
    number: u64,
    steps: Digest,
    /// Later changes have filled the room, so its steps may have been dropped.
    is_past_bound: bool,
}

pub(crate) struct Reading<'a> {
    history: &'a History,
    head: Option<Head>,
    /// Oldest first.
    pub(crate) changes: Vec<Kept>,
    /// A change that the bound would have kept is missing or altered.
    pub(crate) is_broken: bool,
}

impl History {
    pub(crate) fn read(&self, head: Option<Head>) -> io::Result<Reading<'_>> {
        let mut numbers: BTreeSet<_> = self.numbers()?.into_iter().collect();
        numbers.extend(
            head.iter()
                .flat_map(|head| head.unsaved.keys().chain([&head.number])),
        );
        let (mut wanted, mut earliest) = (head.as_ref().map(|head| head.sha256), u64::MAX);
        let mut reading = Reading {
            history: self,
            head,
            changes: Vec::new(),
            is_broken: false,
        };
        let mut bytes = 0u64;
        for number in numbers.into_iter().rev() {
            let Ok((header, sha256, length)) = reading.open(number).and_then(file::read_header)
            else {
                continue;
            };
            bytes = bytes
                .saturating_add(length)
                .saturating_add(header.steps_len());
            let is_chained = wanted == Some(sha256);
            if is_chained {
                (wanted, earliest) = (header.previous, number);
            }
            reading.changes.push(Kept {
                entry: header.entry,
                is_verified: is_chained && !header.is_doubtful,
                is_past_bound: bytes > self.max_bytes,
                number,
                steps: header.steps,
            });
        }
        reading.changes.reverse();
        let last = reading.head.as_ref().map_or(0, |head| head.number);
        reading.is_broken =
            wanted.is_some() && earliest.saturating_add(self.max_changes) > last + 1;
        Ok(reading)
    }
}

impl Reading<'_> {
    fn open(&self, number: u64) -> io::Result<Box<dyn BufRead + '_>> {
        let (history, head) = (self.history, self.head.as_ref());
        if let Some(text) = head.and_then(|head| head.unsaved.get(&number)) {
            return Ok(Box::new(text.as_bytes()));
        }
        let is_pending = head.is_some_and(|head| head.number == number && history.is_pending(head));
        let path = if is_pending {
            history.pending()
        } else {
            history.path(number)
        };
        Ok(Box::new(BufReader::new(File::open(path)?)))
    }

    /// The steps whose text has `needle`, which spares parsing the others. `None` if they were
    /// dropped, and an error if they were altered.
    pub(crate) fn steps(&self, change: &Kept, needle: &[u8]) -> io::Result<Option<Vec<Step>>> {
        let (mut file, mut text) = (self.open(change.number)?, Vec::new());
        file::read_header(&mut file)?;
        file.read_to_end(&mut text)?;
        if text.is_empty() && change.is_past_bound {
            return Ok(None);
        }

        if Digest::of(&text) != change.steps {
            let serial = change.entry.serial;
            return Err(io::Error::other(format!(
                "the files of change {serial} were altered in the history"
            )));
        }
        let finder = memmem::Finder::new(needle);
        let lines = text.split_inclusive(|&byte| byte == b'\n');
        let steps = lines
            .filter(|line| finder.find(line).is_some())
            .map(serde_json::from_slice);
        Ok(Some(steps.collect::<Result<_, _>>()?))
    }

    /// The lines of a backup's history that are about other changes than these.
    pub(crate) fn lacking(&self, mut lines: Vec<Line>) -> Vec<Line> {
        let name = |entry: &Entry| (entry.time, entry.serial);
        let known: HashSet<_> = self.changes.iter().map(|kept| name(&kept.entry)).collect();
        let mut is_new = false;
        lines.retain(|line| {
            if let Line::Change { entry, .. } = line {
                is_new = !known.contains(&name(entry));
            }
            is_new
        });
        lines
    }

    /// The last change that enrolled this content at this path, for as long as the record does.
    pub(crate) fn behind(&self, record: &Record) -> Option<&Entry> {
        let needle = record.sha256.to_string();
        let is_it = |other: &Record| {
            other.path == record.path
                && other.sha256 == record.sha256
                && other.scope().until == record.scope().until
        };
        let adds_it =
            |step: &Step| matches!(step, Step::Added(item) if item.any_record().is_some_and(is_it));
        let mut verified = self
            .changes
            .iter()
            .rev()
            .filter(|change| change.is_verified);
        let found = verified.find(|change| {
            let steps = self.steps(change, needle.as_bytes()).ok().flatten();
            steps.is_some_and(|steps| steps.iter().any(adds_it))
        });
        Some(&found?.entry)
    }
}
