//! The edits that package files and package databases call for, shared by `enroll` and the hooks.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
};

use binauth_policy::{Edit, Record, State, software::Manager};
use binauth_service::control::Client;
use binauth_sources::{
    Skipped,
    archive::Archive,
    dpkg::{self, Diversions},
    installed,
    transaction::{self, Incoming, Provenance, Unstarted},
};
use binauth_trust::bundle;
use rayon::prelude::*;

use super::{output::progress, revoked::Revoked, unlisted};

/// Reads package files in parallel. Packages are installed together, so one bad file fails all.
pub(super) fn read(paths: &[PathBuf], provenance: Provenance) -> anyhow::Result<Vec<Incoming>> {
    read_with(
        |path| Archive::open_unverified(path, false),
        paths,
        provenance,
    )
}

pub(super) fn read_with(
    open: impl Fn(&Path) -> anyhow::Result<Archive> + Sync,
    paths: &[PathBuf],
    provenance: Provenance,
) -> anyhow::Result<Vec<Incoming>> {
    let bar = progress("Reading packages");
    bar.set_length(paths.len() as u64);
    let read = |path: &PathBuf| {
        let archive = open(path).inspect(|_| bar.inc(1))?;
        Ok(Incoming {
            archive,
            provenance,
            may_move_code: true,
        })
    };
    paths.par_iter().with_max_len(1).map(read).collect()
}

/// Adds what a transaction needs, beside the present records.
pub(super) fn prepare(
    client: &Client,
    incoming: &[Incoming],
    outgoing: &[String],
) -> anyhow::Result<Vec<Edit>> {
    let diversions = Diversions::read(dpkg::DIRECTORY.as_ref())?;
    let enrolled_at = |paths: &_| Ok(client.records_under(paths)?);
    let records = transaction::prepare(incoming, outgoing, &diversions, enrolled_at)?;
    let mut edits = records.into_iter().map(Edit::Add).collect();
    Revoked::read(client)?.withhold(&mut edits);
    Ok(edits)
}

/// Whether an earlier preparation, or a bundle, has made every record that `edits` would add.
pub(super) fn are_prepared(client: &Client, edits: &[Edit]) -> anyhow::Result<bool> {
    let wanted = edits.iter().filter_map(|edit| match edit {
        Edit::Add(record) => Some(record),
        _ => None,
    });
    let paths: Vec<_> = wanted.clone().map(|new| new.path.clone()).collect();
    if paths.is_empty() {
        return Ok(true);
    }
    let present = client.records_under(&paths)?;
    let prepared: HashSet<_> = present
        .iter()
        .filter(|old| old.state == State::Pending || old.origin.source == bundle::SOURCE)
        .map(|old| (&old.path, old.sha256, old.any_location))
        .collect();
    Ok(wanted.into_iter().all(|new| {
        [new.any_location, true]
            .into_iter()
            .any(|anywhere| prepared.contains(&(&new.path, new.sha256, anywhere)))
    }))
}

/// Retires what `manager` has replaced, and confirms what it has installed.
pub(super) fn settle(
    records: Vec<Record>,
    manager: Manager,
    unstarted: Unstarted,
) -> anyhow::Result<Vec<Edit>> {
    let packages = installed::packages(manager)?;
    transaction::reconcile(records, manager, &packages, unstarted, &installed::paths_of)
}

pub(super) fn follow_diversions(client: &Client) -> anyhow::Result<Vec<Edit>> {
    let records = client.records_beside(&[Manager::Dpkg.name()])?;
    let packages = installed::packages(Manager::Dpkg)?;
    let diversions = Diversions::read(dpkg::DIRECTORY.as_ref())?;
    transaction::follow_diversions(&records, &packages, &diversions, &installed::paths_of)
}

/// Settles earlier transactions, then enrols the installed code that still has no record.
pub(super) fn enroll_installed(client: &Client) -> anyhow::Result<(Vec<Edit>, Vec<Skipped>)> {
    let scanned = installed::scan(&progress("Checking packages"))?;
    let mut records: BTreeSet<_> = client.records()?.into_iter().collect();
    let mut edits = Vec::new();
    for manager in installed::managers() {
        for edit in settle(records.iter().cloned().collect(), manager, Unstarted::Keep)? {
            match &edit {
                Edit::Remove(record) => records.remove(record),
                Edit::Add(record) => records.insert(record.clone()),
                _ => false,
            };
            edits.push(edit);
        }
    }
    let mut current = HashMap::<_, Vec<_>>::new();
    // A bundle's records are passed over: only the next bundle withdraws them.
    for record in records
        .iter()
        .filter(|record| record.state == State::Current && record.origin.source != bundle::SOURCE)
    {
        current.entry(&record.path).or_default().push(record);
    }
    for new in scanned.records {
        let here = current.get(&new.path).map_or(&[][..], Vec::as_slice);
        if !(here.iter()).any(|old| old.sha256 == new.sha256 && old.origin.id == new.origin.id) {
            // Two architectures of a package may share a file.
            let replaced = here
                .iter()
                .filter(|old| old.sha256 != new.sha256 || old.origin.source != new.origin.source);
            edits.extend(replaced.map(|&old| Edit::Remove(old.clone())));
            edits.push(Edit::Add(new));
        }
    }
    Revoked::read(client)?.withhold(&mut edits);
    edits.extend(unlisted::all(client)?);
    Ok((edits, scanned.skipped))
}
