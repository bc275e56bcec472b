//! Finds the enrolled files that no longer match their records, without hashing them all.

use std::{
    collections::BTreeMap,
    fs,
    ops::Bound,
    os::unix::fs::MetadataExt,
    sync::Mutex,
    time::{Duration, Instant},
};

use binauth_host::{inspect, sync::lock};
use binauth_policy::{Digest, Item, RawPath, Record, State};
use jiff::Timestamp;

use crate::enforcer::Handle;

/// For a search, and again for hashing what it has found. What is left is done the next time.
const TIME_LIMIT: Duration = Duration::from_secs(2);
/// The policy is locked for this many records at a time, and never while a disk is asked.
const BATCH: usize = 1000;
const MAX_HASHED_SIZE: u64 = 1 << 30;

/// Seconds and nanoseconds.
type ChangeTime = (i64, i64);

pub(super) struct ModifiedFiles {
    /// Files that may be modified, each with its digest as of a change time.
    suspects: Mutex<BTreeMap<RawPath, Option<(Digest, ChangeTime)>>>,
    search: Mutex<Search>,
}

struct Search {
    /// Files that have kept their size, and not changed since this second, are passed over.
    since: i64,
    /// The last record looked at, and when the search began.
    unfinished: Option<(Item, i64)>,
}

impl Default for ModifiedFiles {
    fn default() -> Self {
        let search = Search {
            since: Timestamp::now().as_second(),
            unfinished: None,
        };
        Self {
            suspects: Mutex::default(),
            search: search.into(),
        }
    }
}

impl ModifiedFiles {
    pub(super) fn suspect(&self, path: RawPath) {
        lock(&self.suspects).entry(path).or_default();
    }

    /// The hooks report a change only to a file that has run, so the others are looked for.
    pub(super) fn search(&self, enforcer: &Handle) {
        let (deadline, mut search) = (Instant::now() + TIME_LIMIT, lock(&self.search));
        let filesystems = enforcer.state().filesystems.clone();
        let is_local = |record: &&Record| {
            let place = filesystems.mounts.place_of(record.path.as_path());
            place.is_some_and(|place| filesystems.is_local(place.device))
        };
        while Instant::now() < deadline {
            let (from, began) = match search.unfinished.take() {
                Some((last, began)) => (Bound::Excluded(last), began),
                // A second early, as files are stamped by a coarser clock.
                None => (Bound::Unbounded, Timestamp::now().as_second() - 1),
            };
            let mut batch: Vec<_> = {
                let policy = enforcer.policy();
                let records = policy
                    .items
                    .range((from, Bound::Unbounded))
                    .map_while(Item::record);
                records.take(BATCH).cloned().collect()
            };
            for record in batch.iter().filter(is_local) {
                let may_differ = |file: fs::Metadata| {
                    file.ctime() >= search.since
                        || record.size.is_some_and(|size| size != file.len())
                };
                if fs::symlink_metadata(&record.path).is_ok_and(may_differ) {
                    self.suspect(record.path.clone());
                }
            }
            match batch.pop() {
                Some(last) => search.unfinished = Some((Item::Record(last), began)),
                None => {
                    search.since = began;
                    return;
                }
            }
        }
    }

    /// The suspects that are modified now. The others are forgotten.
    pub(super) fn list(&self, enforcer: &Handle) -> Vec<RawPath> {
        let deadline = Instant::now() + TIME_LIMIT;
        let suspects = lock(&self.suspects).clone();
        let mut modified = Vec::new();
        for (path, hashed) in suspects {
            let records: Vec<_> = enforcer.policy().records_at(&path).cloned().collect();
            let file = fs::symlink_metadata(&path)
                .ok()
                .filter(fs::Metadata::is_file);
            let Some(file) = file.filter(|_| records.iter().any(|it| it.state == State::Current))
            else {
                lock(&self.suspects).remove(&path);
                continue;
            };
            // A package transaction changes files as it goes.
            if records.iter().any(|record| record.state == State::Pending) {
                continue;
            }
            if records
                .iter()
                .all(|record| record.size.is_some_and(|size| size != file.len()))
            {
                modified.push(path);
                continue;
            }
            let changed = (file.ctime(), file.ctime_nsec());
            let hash = || inspect::sha256(&inspect::open_regular(path.as_path()).ok()?).ok();
            let digest = match hashed {
                Some((digest, time)) if time == changed => Some(digest),
                _ if file.len() <= MAX_HASHED_SIZE && Instant::now() < deadline => hash(),
                _ => None,
            };
            match digest {
                Some(digest) if records.iter().any(|record| record.sha256 == digest) => {
                    lock(&self.suspects).remove(&path);
                }
                Some(digest) => {
                    lock(&self.suspects).insert(path.clone(), Some((digest, changed)));
                    modified.push(path);
                }
                None => {}
            }
        }
        modified
    }
}
