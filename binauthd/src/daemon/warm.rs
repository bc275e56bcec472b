//! Hashes files ahead of their use and hands the digests to the kernel, whose own SHA-256 is slower
//! and makes the program wait. Only speed depends on this, except where a hook cannot hash.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    io::{self, Write},
    sync::{Condvar, Mutex, PoisonError},
    time::{Duration, Instant},
};

use tracing::warn;

use super::{Daemon, limit::Limit, lock};
use crate::{
    files,
    host::file,
    paths,
    policy::{Delta, Facts, Item, Policy, Privileges, RawPath, Reason, State},
};

/// The most paths that are remembered as used, or queued.
const MAX_PATHS: usize = 20_000;
/// An enrolment of at most this many files and bytes is taken to be about to run.
const SMALL_ENROLMENT: (usize, u64) = (1000, 1 << 30);
/// One of at most this many bytes is hashed before the command returns.
const IMMEDIATE_BYTES: u64 = 4 << 20;
/// Leaves the disk to the services that are starting.
const START_DELAY: Duration = Duration::from_secs(10);
/// The wait for a writer or a rename to finish. It doubles with each attempt.
const RETRY_DELAY: Duration = Duration::from_millis(100);
const MAX_ATTEMPTS: u32 = 10;

#[derive(Default)]
struct Queue {
    /// When, what, and how many attempts went before.
    jobs: BTreeSet<(Instant, RawPath, u32)>,
    paths: HashSet<RawPath>,
}

#[derive(Default)]
struct Used {
    paths: BTreeSet<RawPath>,
    unsaved: bool,
}

pub(super) struct Warmer {
    queue: Mutex<Queue>,
    wake: Condvar,
    used: Mutex<Used>,
    journal_limit: Mutex<Limit>,
}

impl Warmer {
    /// Queues the enrolled files that this host has run before.
    pub(super) fn new(policy: &Policy) -> Self {
        let saved = fs::read(paths::USED).unwrap_or_default();
        let listed = saved.split(|&byte| byte == 0).map(RawPath::from);
        let paths = BTreeSet::from_iter(
            listed.filter(|path| path.is_normal() && policy.records_at(path).next().is_some()),
        );
        let warmer = Self {
            queue: Mutex::default(),
            wake: Condvar::new(),
            used: Mutex::new(Used {
                paths: paths.clone(),
                unsaved: false,
            }),
            journal_limit: Mutex::new(Limit::new(20, 1)),
        };
        paths
            .into_iter()
            .for_each(|path| warmer.push(path, START_DELAY, 0));
        warmer
    }

    pub(super) fn note_use(&self, path: RawPath) {
        let mut used = lock(&self.used);
        used.unsaved |= used.paths.len() < MAX_PATHS && used.paths.insert(path);
    }

    pub(super) fn save(&self) {
        let mut used = lock(&self.used);
        if used.unsaved {
            let list = Vec::from_iter(used.paths.iter().map(RawPath::as_bytes)).join(&0);
            used.unsaved =
                files::replace(paths::USED.as_ref(), |file| file.write_all(&list)).is_err();
        }
    }

    /// For a file that is being changed, or that a hook could not hash.
    pub(super) fn recheck(&self, path: RawPath) {
        self.push(path, RETRY_DELAY, 0);
    }

    pub(super) fn after_enrolment(&self, daemon: &Daemon, delta: &Delta) {
        let added = || {
            let records = delta.added.iter().filter_map(Item::record);
            records.filter(|record| record.state == State::Current && !record.path.is_empty())
        };
        let bytes = added().fold(0u64, |sum, record| {
            sum.saturating_add(record.size.unwrap_or(IMMEDIATE_BYTES))
        });
        let is_small = added().count() <= SMALL_ENROLMENT.0 && bytes <= SMALL_ENROLMENT.1;
        for record in
            added().filter(|record| is_small || lock(&self.used).paths.contains(&record.path))
        {
            if bytes <= IMMEDIATE_BYTES {
                self.authenticate(daemon, record.path.clone(), 0);
            } else {
                self.push(record.path.clone(), Duration::ZERO, 0);
            }
            // No hook will report its use, as none will have to hash it.
            if is_small && record.origin.source == "file" {
                self.note_use(record.path.clone());
            }
        }
    }

    fn push(&self, path: RawPath, delay: Duration, attempts: u32) {
        let mut queue = lock(&self.queue);
        // A path that waits for the start delay may be wanted sooner, so only retries are merged.
        if queue.jobs.len() < MAX_PATHS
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

    fn authenticate(&self, daemon: &Daemon, path: RawPath, attempts: u32) {
        match hand_over(daemon, &path) {
            Ok(Some(Reason::Modified)) if lock(&self.journal_limit).allows(1) => {
                warn!("the enrolled file {path} was modified, and no longer matches its record");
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

/// Gives the verdict on the file, if it is one that the kernel could cache.
fn hand_over(daemon: &Daemon, path: &RawPath) -> io::Result<Option<Reason>> {
    let core = daemon.core();
    let place = core
        .filesystems
        .mounts
        .place_of(path.as_path())
        .filter(|place| core.filesystems.is_local(place.device));
    let (Some(place), Some(prober)) = (place, core.prober()) else {
        return Ok(None);
    };
    drop(core);
    let file = file::open_regular(path.as_path())?;
    let digest = prober.authenticate(&file)?;
    let size = file.metadata()?.len();
    drop(file);
    let mut core = daemon.core();
    core.grow_crowded_cache();
    let view = core.view();
    let records = view.records_of(&place);
    // A package transaction changes files as it goes, and reconciles them afterwards.
    if records.is_empty() || records.iter().any(|record| record.state == State::Pending) {
        return Ok(None);
    }
    Ok(match digest {
        Some(sha256) => Some(
            view.assess(&Facts {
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

pub(super) fn work(daemon: &Daemon) {
    // On Linux this lowers the calling thread alone.
    let _ = rustix::process::setpriority_process(None, 10);
    loop {
        let (path, attempts) = daemon.warmer.next();
        daemon.warmer.authenticate(daemon, path, attempts);
    }
}
