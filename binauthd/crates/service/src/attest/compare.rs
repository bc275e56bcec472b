//! What a host ran, against what it was meant to run.

use std::collections::{BTreeSet, HashMap, HashSet};

use binauth_policy::{Digest, Item, Policy, RawPath};
use binauth_trust::bundle::{self, Bundle, Manifest};
use serde::Serialize;

use super::{Entry, Kind, Line};

#[derive(Default)]
pub struct Reference {
    /// The newest bundle, which the host must have now, and its digest.
    newest: Option<(Manifest, Digest)>,
    known: HashSet<Digest>,
    paths: HashSet<RawPath>,
    /// The content of each compressed module.
    expansions: HashMap<Digest, Digest>,
    bundle_bans: BTreeSet<Digest>,
    local_bans: BTreeSet<Digest>,
    /// The most seconds from the boot to the start of the list.
    max_delay: u64,
}

#[derive(Debug, Serialize)]
pub struct Difference<'a> {
    pub difference: &'static str,
    #[serde(flatten)]
    pub entry: &'a Entry,
}

impl Reference {
    pub fn new(max_delay: u64) -> Self {
        Self {
            max_delay,
            ..Self::default()
        }
    }

    /// Every bundle's records count, since the host may have run files under an older one. Only the
    /// newest one's bans do.
    pub fn add_bundle(&mut self, sha256: Digest, Bundle { manifest, items }: Bundle) {
        let bans = self.add_records(items);
        if self
            .newest
            .as_ref()
            .is_none_or(|(newest, _)| newest.serial < manifest.serial)
        {
            (self.newest, self.bundle_bans) = (Some((manifest, sha256)), bans);
        }
    }

    /// Likewise every backup's records count, and only the last one's bans.
    pub fn add_backup(&mut self, items: BTreeSet<Item>) -> anyhow::Result<()> {
        let backup = Policy { serial: 0, items };
        let of_bundle = bundle::bans_of_bundle_alone(&backup)?;
        self.local_bans = &self.add_records(backup.items) - &of_bundle;
        if self.newest.is_none() {
            self.bundle_bans = of_bundle;
        }
        Ok(())
    }

    /// Returns the bans among the items.
    fn add_records(&mut self, items: BTreeSet<Item>) -> BTreeSet<Digest> {
        let mut bans = BTreeSet::new();
        for item in items {
            match item {
                Item::ImageFile(record) => drop(self.known.insert(record.sha256)),
                Item::Record(record) => {
                    self.known.insert(record.sha256);
                    if let Some(content) = record.expanded {
                        self.known.insert(*content);
                        self.expansions.insert(record.sha256, *content);
                    }
                    self.paths.insert(record.path);
                }
                Item::Ban(digest) => drop(bans.insert(digest)),
                _ => {}
            }
        }
        bans
    }

    fn banned(&self) -> HashSet<Digest> {
        let bans = || self.bundle_bans.union(&self.local_bans);
        let implied = bans().filter_map(|digest| self.expansions.get(digest));
        bans().chain(implied).copied().collect()
    }

    pub fn differences<'a>(&self, lines: &'a [Line]) -> Vec<Difference<'a>> {
        let entries = || lines.iter().map(|line| &line.entry);
        let policy = entries().rfind(|entry| entry.kind == Kind::Policy);
        let of_policy = policy.zip(self.newest.as_ref()).into_iter();
        let of_policy = of_policy.flat_map(|(entry, (manifest, sha256))| {
            let other_bundle = entry.sha256 != Some(*sha256);
            let other_mode = manifest
                .mode
                .is_some_and(|mode| entry.mode != Some(mode.to_string()));
            let found = [
                other_bundle.then_some("other-bundle"),
                other_mode.then_some("other-mode"),
            ];
            found.into_iter().map(move |difference| (difference, entry))
        });
        let banned = self.banned();
        entries()
            .map(|entry| (self.judge(entry, &banned), entry))
            .chain(of_policy)
            .filter_map(|(difference, entry)| {
                difference.map(|difference| Difference { difference, entry })
            })
            .collect()
    }

    /// Content decides: a container's files have no path on the host.
    fn judge(&self, entry: &Entry, banned: &HashSet<Digest>) -> Option<&'static str> {
        let is_expected_here = entry
            .path
            .as_ref()
            .is_some_and(|path| self.paths.contains(path));
        match (entry.kind, entry.sha256) {
            (Kind::Start, _) if entry.uptime > Some(self.max_delay) => Some("late-start"),
            (Kind::Start | Kind::Policy | Kind::Config, _) => None,
            (Kind::Gap, _) => Some("incomplete"),
            // A user can have anything measured, under any path.
            (Kind::Requested, _) if !is_expected_here || entry.uid != Some(0) => None,
            (_, None) => Some("unhashed"),
            (_, Some(digest)) if banned.contains(&digest) => Some("revoked"),
            (Kind::WouldDeny, Some(digest)) if self.known.contains(&digest) => Some("would-deny"),
            (_, Some(digest)) if self.known.contains(&digest) => None,
            _ if is_expected_here => Some("modified"),
            _ => Some("not-enrolled"),
        }
    }
}
