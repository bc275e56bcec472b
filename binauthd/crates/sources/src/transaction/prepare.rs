//! The records that a transaction needs before it starts.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use binauth_host::{
    os_release::distribution,
    path_resolver::{PathResolver, packaged},
};
use binauth_policy::{Origin, RawPath, Record, State, software::Manager};

use super::provenance::{IN_TRANSIT, PROVENANCE, Provenance};
use crate::{archive::Archive, dpkg::Diversions};

pub struct Incoming {
    pub archive: Archive,
    pub provenance: Provenance,
    /// Whether code that its scripts might move can run wherever it lands.
    pub may_move_code: bool,
}

/// Pending records for the `incoming` packages. `outgoing` names the packages being removed, and
/// `enrolled_at` gives the present records of some paths.
pub fn prepare(
    incoming: &[Incoming],
    outgoing: &[String],
    diversions: &Diversions,
    enrolled_at: impl FnOnce(&[RawPath]) -> anyhow::Result<Vec<Record>>,
) -> anyhow::Result<Vec<Record>> {
    let mut resolver = PathResolver::default();
    for (path, target) in incoming
        .iter()
        .flat_map(|new| &new.archive.payload.symlinks)
    {
        resolver.plan_link(path, target);
    }
    resolver.refresh();
    let mut records = Vec::new();
    for new in incoming {
        records.extend(new.records(diversions, &mut resolver));
    }
    let moving = may_be_diverted(incoming, outgoing, diversions);
    let moving: BTreeSet<_> = moving
        .map(|path| RawPath::from(resolver.locate(path)))
        .filter(RawPath::is_normal)
        .collect();
    if !moving.is_empty() {
        let enrolled = enrolled_at(&moving.iter().cloned().collect::<Vec<_>>())?;
        let movable = enrolled.iter().chain(&records).filter(|record| {
            moving.contains(&record.path)
                && record.state != State::Retired
                && record.origin.source == Manager::Dpkg.name()
        });
        records.extend(movable.map(in_transit).collect::<Vec<_>>());
    }
    Ok(records)
}

impl Incoming {
    fn records(&self, diversions: &Diversions, resolver: &mut PathResolver) -> Vec<Record> {
        let Archive {
            package,
            payload,
            scripts,
        } = &self.archive;
        let mut origin = package.origin(distribution());
        origin
            .attributes
            .insert(PROVENANCE.into(), self.provenance.name().into());
        let origin = Arc::new(origin);
        let files = payload.code.iter().map(|(path, content)| {
            let path = match package.manager {
                Manager::Dpkg => diversions.place(path, &package.name),
                Manager::Rpm => path,
            };
            (
                path,
                content,
                scripts.move_directories && self.may_move_code,
            )
        });
        // dpkg runs scripts from tmp.ci/ at first, and debconf under random names.
        let scripts = scripts
            .code
            .iter()
            .map(|(path, content)| (&**path, content, true));
        files
            .chain(scripts)
            .map(|(path, &content, travels)| {
                let mut record = packaged(&resolver.locate(path), content, &origin);
                record.any_location |= travels;
                record.state = State::Pending;
                record
            })
            .collect()
    }
}

/// A script may move another package's file and run it at once. What it will move cannot be known,
/// but it is a path that the script names, that its package ships, or that it diverted before.
fn may_be_diverted<'a>(
    incoming: &'a [Incoming],
    outgoing: &'a [String],
    diversions: &'a Diversions,
) -> impl Iterator<Item = &'a PathBuf> {
    let movers = || incoming.iter().filter(|new| new.may_move_code);
    let new = movers().filter_map(|Incoming { archive, .. }| {
        let named = archive.scripts.divert.as_ref()?;
        let links = archive.payload.symlinks.iter().map(|(path, _)| path);
        Some(named.iter().chain(archive.payload.code.keys()).chain(links))
    });
    let undone = diversions.0.values().filter(move |diversion| {
        outgoing.contains(&diversion.holder)
            || movers().any(|new| new.archive.package.name == diversion.holder)
    });
    new.flatten().chain(undone.map(|diversion| &diversion.to))
}

fn in_transit(record: &Record) -> Record {
    Record {
        any_location: true,
        state: State::Pending,
        origin: Origin::new(&record.origin.id, IN_TRANSIT).into(),
        ..record.clone()
    }
}
