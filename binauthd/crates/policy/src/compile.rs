//! Turns items into the entries of the kernel's policy maps.

use std::{collections::BTreeSet, os::unix::ffi::OsStrExt, path::Path};

use binauth_common::{
    Words,
    location::Location,
    profile::Features,
    program::Marks,
    rules::{Audience, Grant, NO_DIGEST, Place, Rule},
};

use jiff::Timestamp;

use crate::{Digest, FilePlace, Item, Mounts, Profiles, Record, State, image, module};

/// The map entries that stand for one item. There are never more places than rules.
#[derive(Default, PartialEq)]
pub struct Compiled {
    pub places: Vec<(Location, Place)>,
    pub rules: Vec<Rule>,
    /// When they stop holding.
    pub until: Option<Timestamp>,
}

impl Compiled {
    fn grant(
        &mut self,
        location: Location,
        digest: Words,
        grants: impl IntoIterator<Item = Grant>,
    ) {
        let rule = |grant| Rule {
            location,
            digest,
            grant,
        };
        self.rules.extend(grants.into_iter().map(rule));
    }

    fn mark(&mut self, location: Location, digest: Words, marks: Marks) {
        if marks != Marks::NONE {
            let bits = (0..Marks::BITS).filter(|bit| marks.0 >> bit & 1 != 0);
            self.grant(
                location,
                digest,
                bits.map(Grant::mark).chain([Grant::MARKED]),
            );
        }
    }
}

fn way_to_run(record: &Record) -> Grant {
    match (record.state, record.privileges) {
        (State::Retired, _) => Grant::RUN_DELETED,
        (_, None) => Grant::RUN_UNCHECKED,
        (_, Some(_)) => Grant::RUN,
    }
}

#[derive(Clone, Copy)]
pub struct Compiler<'a> {
    pub key: [u64; 2],
    pub mounts: &'a Mounts,
    pub profiles: &'a Profiles,
}

impl Compiler<'_> {
    pub fn locate(&self, place: &FilePlace) -> Location {
        self.locate_on(place.device.0, &place.path)
    }

    pub(crate) fn locate_in_image(&self, path: &Path) -> Location {
        self.locate_on(Location::IMAGE_DEVICE, path)
    }

    fn locate_on(&self, device: u32, path: &Path) -> Location {
        let names = path
            .as_os_str()
            .as_bytes()
            .split(|&byte| byte == b'/')
            .filter(|name| !name.is_empty());
        Location::of(self.key, device, names)
    }

    pub fn item(&self, item: &Item) -> Option<Compiled> {
        match item {
            Item::Record(record) => self.record(record),
            Item::ImageFile(record) => Some(self.image_file(record)),
            Item::Ban(digest) => Some(Self::ban(*digest)),
            Item::Document { .. } | Item::Mode(_) => None,
        }
    }

    /// How many rules the item has, without the cost of locating it.
    pub fn rule_count(&self, item: &Item) -> usize {
        match item {
            Item::Record(record) => {
                let places = self.mounts.places_of(record.path.as_path()).len();
                places.max(1) * self.at(Location::NOWHERE, record, false).rules.len()
            }
            Item::ImageFile(record) => self.in_image(Location::NOWHERE, record).rules.len(),
            _ => 1,
        }
    }

    pub fn ban(digest: Digest) -> Compiled {
        let mut compiled = Compiled::default();
        compiled.grant(Location::ANYWHERE, digest.words(), [Grant::BANNED]);
        compiled
    }

    /// The rules for the directories that the configuration names.
    pub fn directories(&self) -> Compiled {
        let of_profiles = self.profiles.iter().flat_map(|profile| {
            let (settings, number) = (&profile.settings, profile.word.number());
            let workspaces = settings
                .workspaces
                .iter()
                .filter_map(move |it| Some((&*it.directory()?.0, Grant::workspace(number))));
            let homes = self.homes().filter(|_| profile.has_homes());
            let for_scripts = settings.script_directories.iter();
            workspaces
                .chain(homes.map(move |path| (path, Grant::homes(number))))
                .chain(for_scripts.map(move |path| (&*path.0, Grant::script_directory(number))))
        });
        let for_shells = self.profiles.shell_configuration.iter();
        let mut compiled = Compiled::default();
        for (path, grant) in
            of_profiles.chain(for_shells.map(|path| (&*path.0, Grant::SHELL_CONFIGURATION)))
        {
            let location = self
                .mounts
                .place_of_directory(path)
                .map(|place| self.locate(&place));
            location
                .into_iter()
                .for_each(|location| compiled.grant(location, NO_DIGEST, [grant]));
        }
        let points = self.profiles.uncached_mounts.iter();
        for place in points.filter_map(|point| self.mounts.host_place_of(&point.0)) {
            compiled.grant(self.locate(&place), NO_DIGEST, [Grant::UNCACHED_MOUNT]);
        }
        compiled
    }

    /// A rule reaches no other filesystem, so each mount among the homes has its own.
    pub fn homes(&self) -> impl Iterator<Item = &Path> {
        let homes = &self.profiles.accounts.homes;
        let points = self.mounts.iter().map(|mount| &mount.point);
        let mut all = BTreeSet::from_iter(homes);
        all.extend(points.filter(|point| homes.iter().any(|home| point.starts_with(home))));
        all.into_iter().map(|path| path.as_path())
    }

    pub fn record(&self, record: &Record) -> Option<Compiled> {
        if record.any_location {
            return Some(self.at(Location::ANYWHERE, record, false));
        }
        let places = self.mounts.places_of(record.path.as_path());
        let parts = places.iter().map(|place| self.record_at(place, record));
        parts.reduce(|mut all, part| {
            all.places.extend(part.places);
            all.rules.extend(part.rules);
            all
        })
    }

    /// The part of a record that is for one of its places.
    pub fn record_at(&self, place: &FilePlace, record: &Record) -> Compiled {
        self.at(self.locate(place), record, false)
    }

    pub(crate) fn image_file(&self, record: &Record) -> Compiled {
        self.in_image(self.locate_in_image(record.path.as_path()), record)
    }

    fn in_image(&self, path: Location, record: &Record) -> Compiled {
        let (mut compiled, digest) = (self.at(path, record, true), record.sha256.words());
        let own = record.origin.image_id().map(image::location);
        for location in own.into_iter().chain([Location::ALL_IMAGES]) {
            compiled.grant(location, digest, self.grants(record, way_to_run(record)));
        }
        if let Some(own) = own {
            compiled.grant(own, NO_DIGEST, [Grant::ENROLLED_IMAGE]);
        }
        compiled
    }

    fn at(&self, location: Location, record: &Record, is_in_image: bool) -> Compiled {
        let (digest, scope, features) = (
            record.sha256.words(),
            record.scope(),
            self.profiles.features,
        );
        let run = way_to_run(record);
        let place = Place::for_record(record.size);
        let sized = record.size.map_or(Location::ANY_SIZE, Location::sized);
        let mut compiled = Compiled {
            until: scope.until,
            ..Compiled::default()
        };
        let temporary = scope.until.map(|_| Grant::TEMPORARY);
        compiled.grant(Location::ANYWHERE, digest, temporary);
        compiled
            .places
            .push((if record.any_location { sized } else { location }, place));
        compiled.grant(location, digest, self.grants(record, run));

        let marks = self.profiles.programs.marks(&record.path, is_in_image);
        // A copy of an interpreter is one too, but a copy of a JIT compiler has no exemption.
        compiled.mark(Location::ANYWHERE, digest, marks);
        let jit = if scope.jit { Marks::JIT } else { Marks::NONE };
        compiled.mark(location, digest, jit);
        if !record.any_location {
            compiled.mark(location, NO_DIGEST, marks.union(jit).by_location());
        }
        if is_in_image || record.state == State::Retired {
            return compiled;
        }
        if self.profiles.programs.copies_itself(&record.path) {
            compiled.places.push((sized, place));
            compiled.grant(
                Location::ANYWHERE,
                digest,
                self.grants(record, Grant::RUN_COPY),
            );
        }
        if features.has_any(Features::ANY_LOCATION)
            && let Some(size) = record.size
        {
            compiled.places.push((Location::roaming_sized(size), place));
            compiled.grant(Location::ROAMING, digest, self.grants(record, run));
        }
        if features.has_any(Features::KERNEL) {
            let grants = || self.grants(record, Grant::RUN);
            if module::is_module(record.path.as_path()) {
                let buffer = record.expanded.as_deref().unwrap_or(&record.sha256);
                compiled.grant(Location::MODULE, buffer.words(), grants());
            } else if module::is_kernel(&record.path) {
                compiled.grant(Location::KERNEL, digest, grants());
            }
        }
        if scope.pin
            && let Some(name) = record.path.as_path().file_name()
        {
            let mut start = [0; 8];
            start
                .iter_mut()
                .zip(name.as_bytes())
                .for_each(|(to, from)| *to = *from);
            compiled.places.push((
                Location::named(name.len() as u32, u64::from_ne_bytes(start)),
                place,
            ));
            compiled.grant(location, NO_DIGEST, [Grant::PINNED]);
        }
        compiled
    }

    /// `run`, for the record's audience and with its privileges.
    fn grants(&self, record: &Record, run: Grant) -> impl Iterator<Item = Grant> {
        let run = if record.scope().is_limited() {
            run.limited()
        } else {
            run
        };
        let privileges = record.privileges.unwrap_or_default().grants();
        [run]
            .into_iter()
            .chain(privileges)
            .chain(self.audiences(record))
    }

    fn audiences(&self, record: &Record) -> Vec<Grant> {
        let scope = record.scope();
        let by_name_or_role = self.profiles.iter().filter(|profile| {
            if scope.profiles.is_empty() {
                profile
                    .settings
                    .roles
                    .iter()
                    .any(|role| record.has_role(role))
            } else {
                scope.profiles.contains(&profile.name)
            }
        });
        let in_general =
            (scope.names_people() && scope.profiles.is_empty()).then_some(Grant::ANY_PROFILE);
        let mut grants = Vec::new();
        for profile in by_name_or_role
            .map(|profile| profile.word.number())
            .chain(in_general)
        {
            let whether = if scope.names_people() {
                Audience::Someone
            } else {
                Audience::Anyone
            };
            let users = scope.users.iter().map(|&uid| Audience::User(uid));
            let groups = scope.groups.iter().map(|&gid| Audience::Group(gid));
            let audiences = users.chain(groups).chain([whether]);
            grants.extend(audiences.map(|audience| Grant::audience(profile, audience)));
        }
        grants
    }
}
