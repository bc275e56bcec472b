//! Hashes files ahead of their use and hands the digests to the kernel, whose own SHA-256 is slower
//! and makes the program wait. Only speed depends on this, except where a hook cannot hash.

use std::{
    collections::{BTreeSet, HashSet},
    io,
    sync::{Condvar, Mutex, PoisonError},
    thread,
    time::{Duration, Instant},
};

use binauth_host::{background, sync::lock};
use binauth_policy::{
    Delta, FileFacts, Item, Origin, Privileges, RawPath, Reason, Record, State, paths,
};
use tracing::warn;

use super::{modified::ModifiedFiles, rate_limit::RateLimit, usage::UsageList};
use crate::enforcer::Handle;

const MAX_QUEUED: usize = 40_000;
/// What runs this soon after the daemon has started at boot is part of the boot.
const BOOT_TIME: Duration = Duration::from_secs(8);
/// An enrolment of at most this many files and bytes is taken to be about to run.
const SMALL_ENROLMENT: (usize, u64) = (1000, 1 << 30);
/// One of at most this many bytes is hashed before the command returns.
const IMMEDIATE_BYTES: u64 = 4 << 20;
/// A hook hashes this many bytes in about a millisecond.
const QUICKLY_HASHED: u64 = 256 << 10;
/// Leaves the disk to the services that are starting.
const START_DELAY: Duration = Duration::from_secs(10);
/// The wait for a writer or a rename to finish. It doubles with each attempt.
const RETRY_DELAY: Duration = Duration::from_millis(100);
const MAX_ATTEMPTS: u32 = 10;

#[derive(Default)]
struct Queue {
    /// When each job is due, its file, and the number of earlier attempts.
    jobs: BTreeSet<(Instant, RawPath, u32)>,
    paths: HashSet<RawPath>,
}

impl Queue {
    /// Opening a file that has since been hashed and run could get its next writer refused.
    fn cancel(&mut self, path: &RawPath) {
        if self.paths.remove(path) {
            self.jobs.retain(|(_, queued, _)| queued != path);
        }
    }
}

pub(super) struct BackgroundHasher {
    enforcer: Handle,
    queue: Mutex<Queue>,
    wake: Condvar,
    used: UsageList,
    used_at_boot: UsageList,
    /// Files that run before this time are noted as needed by the boot.
    boot_end: Option<Instant>,
    journal_limit: Mutex<RateLimit>,
    pub(super) modified: ModifiedFiles,
}

impl BackgroundHasher {
    /// Queues the enrolled files that this host has run before.
    pub(super) fn new(enforcer: Handle, is_first_start: bool) -> Self {
        let [used, used_at_boot] = [paths::USED, paths::USED_AT_BOOT]
            .map(|file| UsageList::load(file, &enforcer.policy()));
        // The start that `init` makes is no boot, and it has no earlier uses.
        let is_boot = is_first_start && !used.paths().is_empty();
        let hasher = Self {
            queue: Mutex::default(),
            wake: Condvar::new(),
            used,
            used_at_boot,
            enforcer,
            boot_end: is_boot.then(|| Instant::now() + BOOT_TIME),
            journal_limit: Mutex::new(RateLimit::new(20, 1)),
            modified: ModifiedFiles::default(),
        };
        for path in hasher.used.paths() {
            hasher.push(path, START_DELAY, 0);
        }
        hasher
    }

    /// Hashes, on all cores, the files that the last boot ran. Left to the hooks, they would be
    /// hashed one by one while the boot waits.
    pub(super) fn hash_what_boot_runs(&self) {
        let Some(boot_end) = self.boot_end else {
            return;
        };
        let paths = Mutex::new(self.used_at_boot.paths());
        let next = || {
            if Instant::now() < boot_end {
                lock(&paths).pop()
            } else {
                None
            }
        };
        thread::scope(|scope| {
            for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
                scope
                    .spawn(|| std::iter::from_fn(next).for_each(|path| self.authenticate(path, 0)));
            }
        });
    }

    pub(super) fn note_use(&self, path: RawPath) {
        if self.boot_end.is_some_and(|end| Instant::now() < end) {
            self.used_at_boot.insert(path.clone());
        }
        self.used.insert(path);
    }

    pub(super) fn save(&self) {
        self.used.save();
        self.used_at_boot.save();
    }

    /// Queues a file that is being changed, or that a hook could not hash.
    pub(super) fn recheck(&self, path: RawPath) {
        self.push(path, RETRY_DELAY, 0);
    }

    pub(super) fn after_enrolment(&self, delta: &Delta) {
        let added = || {
            let records = delta.added.iter().filter_map(Item::record);
            records.filter(|record| record.state == State::Current && !record.path.is_empty())
        };
        let bytes = added().fold(0u64, |sum, record| {
            sum.saturating_add(record.size.unwrap_or(IMMEDIATE_BYTES))
        });
        let is_small = added().count() <= SMALL_ENROLMENT.0 && bytes <= SMALL_ENROLMENT.1;
        // Most of what an installer leaves is small, and never runs.
        let is_worthwhile = |record: &Record| {
            record.origin.source != Origin::INSTALLER || record.size > Some(QUICKLY_HASHED)
        };
        let is_wanted = |record: &&Record| {
            is_small && is_worthwhile(record) || self.used.contains(&record.path)
        };
        for record in added().filter(is_wanted) {
            if bytes <= IMMEDIATE_BYTES {
                lock(&self.queue).cancel(&record.path);
                self.authenticate(record.path.clone(), 0);
            } else {
                self.push(record.path.clone(), Duration::ZERO, 0);
            }
            // Noted as used now, since no hook will have to hash it and so report its use.
            if is_small && record.origin.source == "file" {
                self.used.insert(record.path.clone());
            }
        }
    }

    /// Runs for as long as the daemon, on each of several threads.
    pub(super) fn work(&self) {
        // On Linux this lowers the calling thread alone.
        let _ = rustix::process::setpriority_process(None, 10);
        loop {
            let (path, attempts) = self.next();
            self.authenticate(path, attempts);
        }
    }

    fn push(&self, path: RawPath, delay: Duration, attempts: u32) {
        let mut queue = lock(&self.queue);
        // A path that waits for the start delay may be wanted sooner, so only retries are merged.
        if queue.jobs.len() < MAX_QUEUED
            && (delay == START_DELAY || queue.paths.insert(path.clone()))
        {
            queue.jobs.insert((Instant::now() + delay, path, attempts));
            self.wake.notify_one();
        }
    }

    fn next(&self) -> (RawPath, u32) {
        let mut queue = lock(&self.queue);
        loop {
            let wait = queue.jobs.first().map_or(Duration::MAX, |(due, ..)| {
                due.saturating_duration_since(Instant::now())
            });
            if let Some((_, path, attempts)) =
                wait.is_zero().then(|| queue.jobs.pop_first()).flatten()
            {
                queue.paths.remove(&path);
                self.wake.notify_one();
                return (path, attempts);
            }
            queue = self
                .wake
                .wait_timeout(queue, wait)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
    }

    fn authenticate(&self, path: RawPath, attempts: u32) {
        match hash_for_kernel(&self.enforcer, &path) {
            Ok(Some(Reason::Modified)) => {
                self.modified.suspect(path.clone());
                if lock(&self.journal_limit).allows(1) {
                    warn!(
                        "the enrolled file {path} was modified, and no longer matches its record"
                    );
                }
            }
            Err(error)
                if error.kind() == io::ErrorKind::ResourceBusy && attempts < MAX_ATTEMPTS =>
            {
                self.push(path, RETRY_DELAY * (2 << attempts), attempts + 1);
            }
            // Anything else is for the hook to find when the file is used.
            _ => {}
        }
    }
}

/// Hashes a file into the kernel's cache. Gives the verdict on it, if it is one that the kernel
/// could cache.
fn hash_for_kernel(enforcer: &Handle, path: &RawPath) -> io::Result<Option<Reason>> {
    let filesystems = enforcer.state().filesystems.clone();
    let place = filesystems
        .mounts
        .place_of(path.as_path())
        .filter(|place| filesystems.is_local(place.device));
    let (Some(place), Some(prober)) = (place, enforcer.prober.get()) else {
        return Ok(None);
    };
    let file = background::open(path.as_path(), &filesystems.mounts)?;
    let digest = prober.authenticate(&file)?;
    let size = file.metadata()?.len();
    drop(file);
    enforcer.make_room_in_cache();
    let policy = enforcer.policy();
    let view = filesystems.view(&*policy);
    let records = view.records_of(&place);
    // A package transaction changes files as it goes, and reconciles them afterwards.
    if records.is_empty() || records.iter().any(|record| record.state == State::Pending) {
        return Ok(None);
    }
    Ok(match digest {
        Some(sha256) => Some(
            view.assess(&FileFacts {
                place,
                sha256,
                size,
                privileges: Privileges::default(),
            })
            .reason,
        ),
        None => records
            .iter()
            .all(|record| record.size.is_some_and(|enrolled| enrolled != size))
            .then_some(Reason::Modified),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cancelling_a_file_leaves_the_others_queued() {
        let [a, b] = [&b"/a"[..], b"/b"].map(RawPath::from);
        let mut queue = Queue::default();
        for path in [&a, &b] {
            queue.jobs.insert((Instant::now(), path.clone(), 0));
            queue.paths.insert(path.clone());
        }
        queue.cancel(&a);
        assert!(queue.jobs.iter().map(|job| &job.1).eq([&b]));
        assert_eq!(queue.paths, HashSet::from([b]));
    }
}
