//! The list as the daemon keeps it: a file of JSON lines that lasts as long as the PCR's value.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{self, BufRead, BufReader},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
};

use binauth_policy::{Digest, config::attestation::Pcr};
use serde::{Deserialize, Serialize};

use super::{Entry, Kind, Line, entry::extended};

/// In bytes. Past this no file is added; other entries still are, as only root causes them.
const MAX_LEN: u64 = 32 << 20;
const MAX_REQUESTS_PER_USER: usize = 256;
const MAX_USER_REQUESTS: usize = 2048;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ListStatus {
    pub entries: usize,
    pub complete: bool,
}

pub struct List {
    file: File,
    length: u64,
    pub pcr: Pcr,
    start: Digest,
    /// Each entry's digest, and the chain after it.
    links: Vec<(Digest, Digest)>,
    /// By [`Entry::identity`].
    seen: HashSet<Digest>,
    latest: HashMap<Kind, Digest>,
    requests: HashMap<u32, usize>,
    /// Why the list is incomplete.
    pub gaps: Vec<String>,
    /// An entry could not be written, and neither could the gap that says so.
    owes_gap: bool,
}

impl List {
    /// Takes up the list at `path`, which may be empty.
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        let file = options.mode(0o600).open(path)?;
        let mut reader = BufReader::new(file.try_clone()?);
        let mut list = Self {
            file,
            length: 0,
            pcr: Pcr::default(),
            start: Digest([0; 32]),
            links: Vec::new(),
            seen: HashSet::new(),
            latest: HashMap::new(),
            requests: HashMap::new(),
            gaps: Vec::new(),
            owes_gap: false,
        };
        let mut text = Vec::new();
        while reader.read_until(b'\n', &mut text)? > 0 {
            match serde_json::from_slice::<Line>(&text) {
                Ok(line) if text.ends_with(b"\n") => list.note(&line, text.len()),
                _ => {
                    list.owes_gap = true;
                    list.file.set_len(list.length)?;
                    break;
                }
            }
            text.clear();
        }
        Ok(list)
    }

    pub fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    pub fn status(&self) -> ListStatus {
        ListStatus {
            entries: self.links.len(),
            complete: self.gaps.is_empty() && !self.owes_gap,
        }
    }

    fn note(&mut self, Line { entry, chain }: &Line, length: usize) {
        let digest = entry.digest();
        match entry.kind {
            Kind::Start => {
                self.pcr = entry.pcr.unwrap_or_default();
                self.start = entry.sha256.unwrap_or(self.start);
            }
            Kind::Gap => self.gaps.extend(entry.detail.clone()),
            _ => {}
        }
        if let Some(user) = entry.uid.filter(|uid| *uid != 0) {
            *self.requests.entry(user).or_default() += 1;
        }
        self.length += length as u64;
        self.links.push((digest, *chain));
        self.seen.insert(entry.identity());
        self.latest.insert(entry.kind, digest);
    }

    pub(crate) fn has_room_for_request(&self, uid: u32) -> bool {
        let of_users = self.requests.values().sum::<usize>() < MAX_USER_REQUESTS
            && self
                .requests
                .get(&uid)
                .is_none_or(|count| *count < MAX_REQUESTS_PER_USER);
        self.length < MAX_LEN && (uid == 0 || of_users)
    }

    /// Appends `entry` unless that says nothing new. After a failure, the list gains a gap as soon
    /// as it can be written.
    pub fn add(&mut self, entry: Entry) -> io::Result<()> {
        let digest = entry.digest();
        let added = match entry.kind {
            // The policy and the configuration can return to an earlier state, so only a repeat of
            // the latest is left out.
            Kind::Policy | Kind::Config if self.latest.get(&entry.kind) == Some(&digest) => Ok(()),
            Kind::Policy | Kind::Config => self.append(entry),
            _ if self.seen.contains(&entry.identity()) => Ok(()),
            _ if entry.path.is_some() && self.length >= MAX_LEN => {
                self.add(Entry::gap("the list is full"))
            }
            _ => self.append(entry),
        };
        self.owes_gap |= added.is_err();
        added.and_then(|()| self.settle())
    }

    /// Fails while the list would hide that it lacks an entry.
    pub fn settle(&mut self) -> io::Result<()> {
        if self.owes_gap {
            self.append(Entry::gap("an entry could not be stored"))?;
            self.owes_gap = false;
        }
        Ok(())
    }

    fn append(&mut self, entry: Entry) -> io::Result<()> {
        let before = self.links.last().map(|(_, chain)| *chain);
        let chain = extended(
            before.or(entry.sha256).unwrap_or(self.start),
            entry.digest(),
        );
        let line = Line { entry, chain };
        let mut text = serde_json::to_vec(&line)?;
        text.push(b'\n');
        self.file
            .write_all_at(&text, self.length)
            .inspect_err(|_| drop(self.file.set_len(self.length)))?;
        self.note(&line, text.len());
        Ok(())
    }

    /// The digests that a PCR which holds `value` still lacks, and the number of all entries.
    /// `None` if the list never led there.
    pub fn pending(&self, value: Digest) -> Option<(Vec<Digest>, usize)> {
        let reached = self.links.iter().rposition(|(_, chain)| *chain == value);
        let done = reached
            .map(|index| index + 1)
            .or((value == self.start).then_some(0))?;
        let digests = self.links[done..].iter().map(|(digest, _)| *digest);
        Some((digests.collect(), self.links.len()))
    }

    pub fn lines(&mut self) -> io::Result<Vec<Line>> {
        self.settle()?;
        let mut text = vec![0; self.length as usize];
        self.file.read_exact_at(&mut text, 0)?;
        let lines = serde_json::Deserializer::from_slice(&text).into_iter();
        Ok(lines.collect::<Result<_, _>>()?)
    }
}
