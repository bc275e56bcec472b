//! What files are and what they hold, for the records of a tree.

use std::{collections::HashSet, sync::Arc};

use binauth_host::{classify::Kind, scan_file::OpenFile};
use binauth_policy::{Origin, Record, software::naming::Naming};
use rayon::prelude::*;

use crate::{
    ScanResult, Skipped,
    packed::{self, Listing},
    registry_id::{Identity, Installed, go, is_from_tree},
};

/// Most files of a tree. They hold nothing, and need not be opened again.
const PLAIN: [&str; 3] = ["class", "js", "pyc"];

/// Gives new records of files on disk the software IDs that their trees tell, and returns the
/// records of the code inside those that are archives. Members take over their archive's scope and
/// origin, so set those first.
///
/// A record for which `keeps_id` holds lists what was found among its components instead.
pub fn describe(records: &mut [Record], keeps_id: impl Fn(&Record) -> bool + Sync) -> ScanResult {
    let installed = Installed::around(records);
    let members: Vec<_> = records
        .par_iter_mut()
        .flat_map_iter(|record| {
            let (mut identity, listing, mut faults) = match look_inside(record) {
                Ok((identity, listing)) => (identity, listing, vec![]),
                Err(error) => (Identity::default(), Listing::default(), vec![error]),
            };
            if let Some(package) = installed.package_of(record) {
                identity.installed_by(package);
            }
            // A distribution mends its packages without changing their upstream versions.
            if identity != Identity::default() && !record.origin.is_package() {
                faults.extend(rename(record, identity, keeps_id(record)).err());
            }
            let skipped = faults.into_iter().map(|error| {
                let path = record.path.as_path().join("*");
                Err(Skipped::new(&path, format!("{error:#}")))
            });
            Vec::from_iter(listing.records(record).map(Ok).chain(skipped))
        })
        .collect();
    share_origins(records);
    let mut inside = ScanResult::default();
    inside.extend(members);
    inside
}

/// The records that the code inside a record's file would have.
pub fn members(record: &Record) -> anyhow::Result<Vec<Record>> {
    Ok(look_inside(record)?.1.records(record).collect())
}

/// Whether someone chose the record's ID: the administrator, a package or the file's own note.
pub fn is_named(record: &Record) -> bool {
    !is_from_tree(&record.origin) && !Naming::is_made_up(&record.origin.id, record.path.as_path())
}

fn look_inside(record: &Record) -> anyhow::Result<(Identity, Listing)> {
    let path = record.path.as_path();
    let is_plain = PLAIN.iter().any(|it| path.extension() == Some(it.as_ref()));
    // A file that has gone since it was hashed holds nothing that could be unpacked.
    let Some(Ok(file)) = (!is_plain).then(|| OpenFile::open(path)) else {
        return Ok(Default::default());
    };
    let built = (file.kind == Some(Kind::Elf)).then(|| go::identity(&file));
    let listing = if packed::may_be_archive(&file) {
        packed::list(file.file, record.sha256)?
    } else {
        Listing::default()
    };
    let identity = built.flatten().unwrap_or_else(|| listing.identity(path));
    Ok((identity, listing))
}

/// Leaves the record as it is if it would become invalid.
fn rename(record: &mut Record, identity: Identity, keeps_id: bool) -> anyhow::Result<()> {
    let renamed = Record {
        origin: identity.applied_to(&record.origin, keeps_id).into(),
        ..record.clone()
    };
    renamed.validate()?;
    *record = renamed;
    Ok(())
}

fn share_origins(records: &mut [Record]) {
    let mut origins = HashSet::<Arc<Origin>>::new();
    for record in records {
        match origins.get(&record.origin) {
            Some(shared) => record.origin = shared.clone(),
            None => drop(origins.insert(record.origin.clone())),
        }
    }
}
