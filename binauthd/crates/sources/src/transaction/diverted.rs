//! Follows the files that `dpkg-divert --rename` moved outside a transaction.

use std::{collections::HashMap, path::PathBuf};

use binauth_host::{os_release::distribution, path_resolver::PathResolver};
use binauth_policy::{
    Edit, Record, State,
    software::{Manager, package::Package},
};

use super::reconcile::{PathsOf, current, holds};
use crate::{database::Phase, dpkg::Diversions};

/// Moves each record whose file has gone to where its package now has that content.
pub fn follow_diversions(
    records: &[Record],
    packages: &[(Package, Phase)],
    diversions: &Diversions,
    paths_of: PathsOf<'_>,
) -> anyhow::Result<Vec<Edit>> {
    let mut by_id = HashMap::<_, Vec<_>>::new();
    for record in records {
        if record.state == State::Current && record.origin.source == Manager::Dpkg.name() {
            by_id.entry(&record.origin.id).or_default().push(record);
        }
    }
    // On a merged /usr, a diversion of /usr/bin/x also moves the file that a package lists as /bin/x.
    let mut resolver = PathResolver::default();
    let diverted: HashMap<_, _> = (diversions.0.iter())
        .map(|(from, diversion)| (resolver.locate(from), resolver.locate(&diversion.to)))
        .collect();
    let mut edits = Vec::new();
    for (package, _) in packages {
        let id = package.id(distribution()).to_string();
        let own = by_id.get(&id).into_iter().flatten();
        let (present, gone): (Vec<&Record>, _) =
            own.partition(|record| record.path.as_path().symlink_metadata().is_ok());
        if gone.is_empty() {
            continue;
        }
        let mut vacant: Vec<PathBuf> = paths_of(package)?;
        let targets = gone.iter().flat_map(|it| diverted.get(it.path.as_path()));
        vacant.extend(targets.cloned());
        vacant.retain(|path| present.iter().all(|record| record.path.as_path() != path));
        for record in gone {
            if let Some(index) = vacant.iter().position(|path| holds(path, record)) {
                edits.push(Edit::Remove(record.clone()));
                edits.push(Edit::Add(current(record, &vacant.swap_remove(index))));
            }
        }
    }
    Ok(edits)
}
