//! Brings a package manager's records in line with what a transaction left on disk. Only content
//! that already has a record is kept or moved: nothing found on disk gains permission.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use binauth_host::{os_release::distribution, path_resolver::is_run_as_copy, scan_file};
use binauth_policy::{
    Edit, RawPath, Record, State,
    software::{Manager, Purl, package::Package},
};
use binauth_trust::bundle;

use super::provenance::{IN_TRANSIT, PROVENANCE, Provenance};
use crate::{database::Phase, dpkg};

/// What becomes of a package that apt or dnf announced and that is not installed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unstarted {
    /// Drop its pending records, as the transaction is over.
    Drop,
    Keep,
}

pub(super) type PathsOf<'a> = &'a dyn Fn(&Package) -> anyhow::Result<Vec<PathBuf>>;

pub fn reconcile(
    mut records: Vec<Record>,
    manager: Manager,
    packages: &[(Package, Phase)],
    unstarted: Unstarted,
    paths_of: PathsOf<'_>,
) -> anyhow::Result<Vec<Edit>> {
    // A bundle may list the next version beside this one, and only the next bundle withdraws either.
    records
        .retain(|record| record.state != State::Retired && record.origin.source != bundle::SOURCE);
    // Within a path, pending records come first: they win over an older record of equal content.
    records.sort_by(|a, b| a.path.cmp(&b.path).then(b.state.cmp(&a.state)));
    let mut judge = Judge {
        records: &records,
        manager,
        packages,
        by_id: packages
            .iter()
            .map(|known| (known.0.id(distribution()).to_string(), known))
            .collect(),
        unstarted,
        paths_of,
        listings: HashMap::new(),
    };
    let (mut before, mut after) = (BTreeSet::new(), BTreeSet::new());
    for group in records.chunk_by(|a, b| a.path == b.path) {
        if group.iter().any(|record| judge.is_in_question(record)) {
            before.extend(group.iter().cloned());
            after.extend(judge.settle(group)?);
        }
    }
    let in_transit = |record: &Record| record.origin.source == IN_TRANSIT;
    if after
        .iter()
        .all(|record| record.state != State::Pending || in_transit(record))
    {
        after.retain(|record| !in_transit(record));
    }
    // Removals first: a reinstalled file's new record may turn out equal to its old one.
    let removed = before.difference(&after).cloned().map(Edit::Remove);
    Ok(removed
        .chain(after.difference(&before).cloned().map(Edit::Add))
        .collect())
}

struct Judge<'a> {
    /// In order of path.
    records: &'a [Record],
    manager: Manager,
    packages: &'a [(Package, Phase)],
    by_id: HashMap<String, &'a (Package, Phase)>,
    unstarted: Unstarted,
    paths_of: PathsOf<'a>,
    listings: HashMap<&'a str, Vec<PathBuf>>,
}

impl<'a> Judge<'a> {
    fn is_in_question(&self, record: &Record) -> bool {
        let is_installed = || {
            matches!(
                self.by_id.get(&record.origin.id),
                Some((_, Phase::Installed))
            )
        };
        record.origin.source == IN_TRANSIT
            || record.origin.source == self.manager.name()
                && (record.state == State::Pending || !is_installed())
    }

    /// The record's package, or else the version of it that the database has.
    fn package_of(&self, record: &Record) -> Option<&'a (Package, Phase)> {
        self.by_id.get(&record.origin.id).copied().or_else(|| {
            let id: Purl = record.origin.id.parse().ok()?;
            let namesakes = self
                .packages
                .iter()
                .filter(|(package, _)| package.name == id.name);
            namesakes.max_by_key(|(package, _)| package.architecture == id.qualifier("arch"))
        })
    }

    /// What one path's records become.
    fn settle(&mut self, group: &[Record]) -> anyhow::Result<Vec<Record>> {
        let mut settled = Vec::new();
        // The records that this transaction installed here.
        let mut arrived: Vec<&Record> = Vec::new();
        for record in group {
            let is_known = self.by_id.contains_key(&record.origin.id);
            let is_pending = record.state == State::Pending;
            let is_overwritten = arrived.iter().any(|new| new.sha256 != record.sha256);
            if record.origin.source != self.manager.name() {
                let is_obsolete = is_overwritten && !is_pending && !record.any_location;
                settled.push(if is_obsolete {
                    record.retired()
                } else {
                    record.clone()
                });
                continue;
            }
            match self.package_of(record) {
                Some((_, Phase::Unsettled)) => settled.push(record.clone()),
                Some((package, Phase::Installed)) if is_pending && is_known => {
                    if is_in_place(record, group) {
                        arrived.push(record);
                        settled.push(current(record, record.path.as_path()));
                    } else {
                        settled.extend(self.find_moved(record, package)?);
                    }
                }
                _ if is_pending => settled.extend(self.is_awaited(record).then(|| record.clone())),
                _ if arrived.iter().any(|new| {
                    new.sha256 == record.sha256 && (!is_known || new.origin.id == record.origin.id)
                }) => {}
                // Such as a conffile that was kept, and belongs to the new version now.
                Some((package, _)) if !is_overwritten && holds(record.path.as_path(), record) => {
                    let mut kept = record.clone();
                    if !is_known {
                        kept.origin = package.origin(distribution()).into();
                    }
                    settled.push(kept);
                }
                Some((package, Phase::Installed)) if is_known => {
                    let moved = self.find_moved(record, package)?;
                    settled.extend(if moved.is_empty() {
                        vec![record.retired()]
                    } else {
                        moved
                    });
                }
                _ => settled.push(record.retired()),
            }
        }
        Ok(settled)
    }

    fn is_awaited(&self, record: &Record) -> bool {
        let provenance = record.origin.attributes.get(PROVENANCE);
        self.unstarted == Unstarted::Keep
            || provenance.is_some_and(|name| name == Provenance::Administrator.name())
    }

    /// Follows a file that was diverted, or whose directory moved.
    fn find_moved(&mut self, record: &Record, package: &'a Package) -> anyhow::Result<Vec<Record>> {
        // Maintainer scripts never move.
        if record.path.as_path().starts_with(dpkg::DIRECTORY) {
            return Ok(Vec::new());
        }
        if !self.listings.contains_key(&*package.name) {
            self.listings
                .insert(&package.name, (self.paths_of)(package)?);
        }
        // The package may have the same content under other names, with records of their own.
        let has_its_record = |path: &Path| {
            let path = RawPath::from(path);
            let first = self.records.partition_point(|other| other.path < path);
            let mut here = self.records[first..]
                .iter()
                .take_while(|other| other.path == path);
            here.any(|other| other.sha256 == record.sha256 && other.origin.id == record.origin.id)
        };
        let places = self.listings[&*package.name]
            .iter()
            .filter(|path| !has_its_record(path) && holds(path, record));
        Ok(places.map(|path| current(record, path)).collect())
    }
}

/// The size tells the versions of most files apart, which saves hashing a whole upgrade again.
fn is_in_place(record: &Record, group: &[Record]) -> bool {
    let has_lookalike = group.iter().any(|other| {
        other.sha256 != record.sha256 && (other.size.is_none() || other.size == record.size)
    });
    if has_lookalike {
        holds(record.path.as_path(), record)
    } else {
        has_size_of(record.path.as_path(), record)
    }
}

fn has_size_of(path: &Path, record: &Record) -> bool {
    path.symlink_metadata()
        .is_ok_and(|file| file.is_file() && Some(file.len()) == record.size)
}

pub(super) fn holds(path: &Path, record: &Record) -> bool {
    has_size_of(path, record)
        && scan_file::measure(path).is_ok_and(|(sha256, _)| sha256 == record.sha256)
}

pub(super) fn current(record: &Record, path: &Path) -> Record {
    Record {
        path: path.into(),
        any_location: is_run_as_copy(path),
        state: State::Current,
        ..record.clone()
    }
}
