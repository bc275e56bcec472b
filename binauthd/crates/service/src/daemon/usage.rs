//! A list of enrolled files that this host runs, kept across boots. It is only a hint.

use std::{collections::BTreeSet, fs, io::Write, path::Path, sync::Mutex};

use binauth_host::{files, sync::lock};
use binauth_policy::{Policy, RawPath};

const MAX_PATHS: usize = 20_000;

struct List {
    paths: BTreeSet<RawPath>,
    unsaved: bool,
}

pub(super) struct UsageList {
    /// Holds the paths, separated by NULs.
    file: &'static Path,
    list: Mutex<List>,
}

impl UsageList {
    /// Forgets the paths that are no longer enrolled.
    pub(super) fn load(file: &'static str, policy: &Policy) -> Self {
        let saved = fs::read(file).unwrap_or_default();
        let paths = saved
            .split(|&byte| byte == 0)
            .map(RawPath::from)
            .filter(|path| path.is_normal() && policy.records_at(path).next().is_some());
        Self {
            file: file.as_ref(),
            list: Mutex::new(List {
                paths: paths.collect(),
                unsaved: false,
            }),
        }
    }

    pub(super) fn paths(&self) -> Vec<RawPath> {
        lock(&self.list).paths.iter().cloned().collect()
    }

    pub(super) fn contains(&self, path: &RawPath) -> bool {
        lock(&self.list).paths.contains(path)
    }

    pub(super) fn insert(&self, path: RawPath) {
        let mut list = lock(&self.list);
        list.unsaved |= list.paths.len() < MAX_PATHS && list.paths.insert(path);
    }

    pub(super) fn save(&self) {
        // Unlocked while it is written, since a slow disk must not hold up events.
        if std::mem::take(&mut lock(&self.list).unsaved) {
            let paths = self.paths();
            let bytes = paths
                .iter()
                .map(RawPath::as_bytes)
                .collect::<Vec<_>>()
                .join(&0);
            if files::replace(self.file, |file| file.write_all(&bytes)).is_err() {
                lock(&self.list).unsaved = true;
            }
        }
    }
}
