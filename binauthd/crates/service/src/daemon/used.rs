//! A list of enrolled files that this host runs, kept across boots. It is only a hint.

use std::{collections::BTreeSet, fs, io::Write, path::Path, sync::Mutex};

use binauth_host::files;
use binauth_policy::{Policy, RawPath};

use super::lock;

const MAX_PATHS: usize = 20_000;

struct List {
    paths: BTreeSet<RawPath>,
    unsaved: bool,
}

pub(super) struct Used {
    /// Holds the paths, separated by NULs.
    file: &'static Path,
    list: Mutex<List>,
}

impl Used {
    /// Forgets the paths that are no longer enrolled.
    pub(super) fn load(file: &'static str, policy: &Policy) -> Self {
        let saved = fs::read(file).unwrap_or_default();
        let paths = (saved.split(|&byte| byte == 0).map(RawPath::from))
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
        let mut list = lock(&self.list);
        if list.unsaved {
            let bytes = Vec::from_iter(list.paths.iter().map(RawPath::as_bytes)).join(&0);
            list.unsaved = files::replace(self.file, |file| file.write_all(&bytes)).is_err();
        }
    }
}
