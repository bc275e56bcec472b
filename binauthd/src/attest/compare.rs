//! What a host ran, against what it was meant to run.

use std::collections::HashSet;

use serde::Serialize;

use super::{Entry, Kind, Line};
use crate::policy::{Digest, Item, RawPath};

#[derive(Default)]
pub(crate) struct Reference {
    /// The bundle that the host must have now.
    pub(crate) bundle: Option<Digest>,
    /// The mode that it must be in now.
    pub(crate) mode: Option<String>,
    known: HashSet<Digest>,
    paths: HashSet<RawPath>,
    banned: HashSet<Digest>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Difference<'a> {
    pub(crate) difference: &'static str,
    #[serde(flatten)]
    pub(crate) entry: &'a Entry,
}

impl Reference {
    pub(crate) fn add(&mut self, items: impl IntoIterator<Item = Item>) {
        for item in items {
            match item {
                Item::ImageFile(record) => drop(self.known.insert(record.sha256)),
                Item::Record(record) => {
                    self.known.insert(record.sha256);
                    self.paths.insert(record.path);
                }
                Item::Ban(digest) => drop(self.banned.insert(digest)),
                _ => {}
            }
        }
    }

    pub(crate) fn differences<'a>(&self, lines: &'a [Line]) -> Vec<Difference<'a>> {
        let entries = || lines.iter().map(|line| &line.entry);
        let policy = entries().rfind(|entry| entry.kind == Kind::Policy);
        let of_policy = policy.into_iter().flat_map(|entry| {
            let other_bundle = self.bundle.is_some() && self.bundle != entry.sha256;
            let other_mode = self.mode.is_some() && self.mode != entry.mode;
            let found = [
                other_bundle.then_some("other-bundle"),
                other_mode.then_some("other-mode"),
            ];
            found.into_iter().map(move |difference| (difference, entry))
        });
        (entries()
            .map(|entry| (self.judge(entry), entry))
            .chain(of_policy))
        .filter_map(|(difference, entry)| {
            difference.map(|difference| Difference { difference, entry })
        })
        .collect()
    }

    /// Content decides: a container's files have no path on the host.
    fn judge(&self, entry: &Entry) -> Option<&'static str> {
        let is_expected_here = (entry.path.as_ref()).is_some_and(|path| self.paths.contains(path));
        match (entry.kind, entry.sha256) {
            (Kind::Start | Kind::Policy | Kind::Config, _) => None,
            (Kind::Gap, _) => Some("incomplete"),
            // A user can have anything measured, under any path.
            (Kind::Requested, _) if !is_expected_here || entry.uid != Some(0) => None,
            (_, None) => Some("unhashed"),
            (_, Some(digest)) if self.banned.contains(&digest) => Some("revoked"),
            (Kind::WouldDeny, Some(digest)) if self.known.contains(&digest) => Some("would-deny"),
            (_, Some(digest)) if self.known.contains(&digest) => None,
            _ if is_expected_here => Some("modified"),
            _ => Some("not-enrolled"),
        }
    }
}
