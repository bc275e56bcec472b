//! Where no hook can hash a file that is only being read (before Linux 6.9), the daemon hashes every
//! enrolled script and pinned file in advance. It keeps a handle on each, since the digest goes when
//! the inode leaves memory.

use std::{collections::HashMap, io, os::fd::OwnedFd};

use binauth_common::profile::Features;
use binauth_host::{
    classify::{Head, Kind},
    filesystems::Filesystems,
    inspect,
};
use binauth_policy::{RawPath, Record, State};

use crate::Prober;

#[derive(Default)]
pub(crate) struct PrehashedFiles(HashMap<RawPath, OwnedFd>);

fn is_needed(features: Features) -> bool {
    features.are_unhashed_at_open(Features::SCRIPTS.union(Features::PINS))
}

/// The limit that `status` shows on a kernel that needs this.
pub(crate) fn limits(features: Features) -> Vec<String> {
    const LIMIT: &str = "this kernel cannot hash a file as it is opened, so scripts and pinned files pass \
        only on local filesystems outside containers, and may be refused while binauthd is stopped";
    is_needed(features)
        .then(|| LIMIT.into())
        .into_iter()
        .collect()
}

impl PrehashedFiles {
    pub(crate) fn add<'a>(
        &mut self,
        records: impl Iterator<Item = &'a Record>,
        features: Features,
        filesystems: &Filesystems,
        prober: &Prober,
    ) {
        if !is_needed(features) {
            return;
        }
        inspect::raise_limit_on_open_files();
        for record in records.filter(|record| record.state != State::Retired) {
            let place = filesystems.mounts.place_of(record.path.as_path());
            if (record.scope().pin || features.has_any(Features::SCRIPTS))
                && place.is_some_and(|place| filesystems.is_local(place.device))
            {
                // A file that is absent or being written is hashed when the hooks report its change.
                let handle = hash(record, prober).ok().flatten();
                self.0
                    .extend(handle.map(|handle| (record.path.clone(), handle)));
            }
        }
    }

    pub(crate) fn remove<'a>(&mut self, records: impl Iterator<Item = &'a Record>) {
        records.for_each(|record| drop(self.0.remove(&record.path)));
    }
}

fn hash(record: &Record, prober: &Prober) -> io::Result<Option<OwnedFd>> {
    let path = record.path.as_path();
    let open = inspect::open_regular(path)?;
    let is_native = matches!(
        Head::read(&open)?.kind(path, 0),
        Some(Kind::Elf | Kind::Object | Kind::Pe)
    );
    if is_native && !record.scope().pin {
        return Ok(None);
    }
    prober.authenticate(&open)?;
    // Unlike an open file, this does not count as a reader, so it keeps no writer out.
    Ok(Some(inspect::open_handle(rustix::fs::CWD, path)?.into()))
}
