//! What a host ran, against what it was meant to run.

use std::collections::HashSet;

use serde::Serialize;

use super::{Entry, Kind, Line};
use crate::{
    bundle::{Bundle, Manifest},
    policy::{Digest, Item, RawPath},
};

#[derive(Default)]
pub(crate) struct Reference {
    /// The newest bundle, which the host must have now, and its digest.
    newest: Option<(Manifest, Digest)>,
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
    /// An older bundle's records excuse what ran under it, and its bans have been lifted or repeated.
    pub(crate) fn add_bundle(&mut self, sha256: Digest, Bundle { manifest, items }: Bundle) {
        let (bans, records): (Vec<_>, _) = items
            .into_iter()
            .partition(|item| item.any_record().is_none());
        self.add(records);
        if (self.newest.as_ref()).is_none_or(|(newest, _)| newest.serial < manifest.serial) {
            self.newest = Some((manifest, sha256));
            self.banned.clear();
            self.add(bans);
        }
    }

    pub(crate) fn add(&mut self, items: impl IntoIterator<Item = Item>) {
        for item in items {
            match item {
                Item::ImageFile(record) => drop(self.known.insert(record.sha256)),
                Item::Record(record) => {
                    self.known.insert(record.sha256);
                    self.known.extend(record.expanded.as_deref());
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
        let of_policy = policy.zip(self.newest.as_ref()).into_iter();
        let of_policy = of_policy.flat_map(|(entry, (manifest, sha256))| {
            let other_bundle = entry.sha256 != Some(*sha256);
            let other_mode =
                (manifest.mode).is_some_and(|mode| entry.mode != Some(mode.to_string()));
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
