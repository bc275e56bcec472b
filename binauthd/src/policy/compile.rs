//! Turns items into the entries of the kernel's policy maps.

use std::{os::unix::ffi::OsStrExt, path::Path};

use binauth_common::{
    location::Location,
    rules::{Grant, Place, Rule},
};

use super::{Digest, FilePlace, Item, Mounts, Record, State};

/// The map entries that stand for one item.
pub(crate) struct Compiled {
    pub(crate) place: Option<(Location, Place)>,
    pub(crate) rules: Vec<Rule>,
}

#[derive(Clone, Copy)]
pub(crate) struct Compiler<'a> {
    pub(crate) key: [u64; 2],
    pub(crate) mounts: &'a Mounts,
}

impl Compiler<'_> {
    pub(crate) fn locate(&self, place: &FilePlace) -> Location {
        let path = place.path.as_os_str().as_bytes();
        let names = path
            .split(|&byte| byte == b'/')
            .filter(|name| !name.is_empty());
        Location::of(self.key, place.device.0, names)
    }

    fn locate_path(&self, path: &Path) -> Option<Location> {
        Some(self.locate(&self.mounts.place_of(path)?))
    }

    pub(crate) fn item(&self, item: &Item) -> Option<Compiled> {
        match item {
            Item::Record(record) => self.record(record),
            Item::Ban(digest) => Some(Self::ban(*digest)),
            Item::Document { .. } | Item::Mode(_) => None,
        }
    }

    pub(crate) fn ban(digest: Digest) -> Compiled {
        let rule = Rule {
            location: Location::ANYWHERE,
            digest: digest.words(),
            grant: Grant::BANNED,
        };
        Compiled {
            place: None,
            rules: vec![rule],
        }
    }

    pub(crate) fn record(&self, record: &Record) -> Option<Compiled> {
        let (screened_at, location) = if record.any_location {
            (
                record.size.map_or(Location::ANY_SIZE, Location::sized),
                Location::ANYWHERE,
            )
        } else {
            let location = self.locate_path(record.path.as_path())?;
            (location, location)
        };
        let run = match (record.state, record.privileges) {
            (State::Retired, _) => Grant::RUN_DELETED,
            (_, None) => Grant::RUN_UNCHECKED,
            (_, Some(_)) => Grant::RUN,
        };
        let grants = std::iter::once(run).chain(record.privileges.unwrap_or_default().grants());
        let digest = record.sha256.words();
        Some(Compiled {
            place: Some((screened_at, Place::for_record(record.size))),
            rules: grants
                .map(|grant| Rule {
                    location,
                    digest,
                    grant,
                })
                .collect(),
        })
    }
}
