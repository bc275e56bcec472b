//! The verdict that the kernel would give, worked out in user space with the kernel's own function.

use std::collections::{HashMap, HashSet};

use binauth_common::{
    Words,
    decision::{self, Rules, Subject},
    location::Location,
    rules::{Filesystem, Grant, Place, Rule, Trust},
};

use super::{
    Compiled, Compiler, Device, Digest, FilePlace, Mounts, Policy, Privileges, Reason, Record,
    State,
};

/// What is known of a file that was read.
#[derive(Clone, Debug)]
pub(crate) struct Facts {
    pub(crate) place: FilePlace,
    pub(crate) sha256: Digest,
    pub(crate) size: u64,
    pub(crate) privileges: Privileges,
}

pub(crate) struct Assessment<'a> {
    pub(crate) reason: Reason,
    /// The record that allows the file, or else the one that it comes closest to.
    pub(crate) record: Option<&'a Record>,
}

/// All that a verdict depends on.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) mounts: &'a Mounts,
    pub(crate) filesystems: &'a HashMap<Device, Filesystem>,
}

impl<'a> View<'a> {
    pub(crate) fn trust(&self, device: Device) -> Trust {
        self.filesystems
            .get(&device)
            .map_or(Trust::NONE, |filesystem| filesystem.trust)
    }

    /// The records whose path leads to `place`.
    pub(crate) fn records_of(&self, place: &FilePlace) -> Vec<&'a Record> {
        let paths = self.mounts.paths_of(place);
        paths
            .iter()
            .flat_map(|path| self.policy.records_at(path))
            .collect()
    }

    pub(crate) fn assess(&self, file: &Facts) -> Assessment<'a> {
        let here = self.records_of(&file.place);
        let is_same = |record: &&Record| record.sha256 == file.sha256;
        // Most files are settled by their own records, without a search of the whole policy.
        if self.decide(file, &here).is_ok() {
            return Assessment {
                reason: Reason::Enrolled,
                record: here.into_iter().find(is_same),
            };
        }
        let same_content = Vec::from_iter(self.policy.records().filter(is_same));
        let elsewhere = (same_content.iter().copied())
            .find(|record| record.state != State::Retired && !here.contains(record));
        let (reason, record) = match self.decide(file, &[&here[..], &same_content].concat()) {
            Ok(()) => (
                Reason::Enrolled,
                same_content
                    .iter()
                    .copied()
                    .find(|record| record.any_location),
            ),
            // The kernel does not hash what cannot match, so it does not know these two.
            Err(Reason::NotEnrolled | Reason::Modified) if self.policy.is_banned(file.sha256) => {
                (Reason::Revoked, same_content.first().copied())
            }
            Err(Reason::NotEnrolled | Reason::Modified) if elsewhere.is_some() => {
                (Reason::WrongLocation, elsewhere)
            }
            Err(reason) => (reason, here.first().or(same_content.first()).copied()),
        };
        Assessment { reason, record }
    }

    fn decide(&self, file: &Facts, records: &[&Record]) -> Result<(), Reason> {
        let compiler = Compiler {
            key: [0; 2],
            mounts: self.mounts,
        };
        let ban = self
            .policy
            .is_banned(file.sha256)
            .then(|| Compiler::ban(file.sha256));
        let rules = Table::new(
            records
                .iter()
                .filter_map(|record| compiler.record(record))
                .chain(ban),
        );
        let subject = Subject {
            location: compiler.locate(&file.place),
            size: file.size,
            trust: self.trust(file.place.device),
            links: 1,
        };
        let digest = file.sha256.words();
        decision::screen(&rules, &subject)?;
        let location = decision::judge(&rules, &subject, &digest)?;
        decision::judge_privileges(&rules, location, &digest, &file.privileges)
    }
}

/// The kernel's policy maps, for a few records.
#[derive(Default)]
struct Table {
    places: HashMap<Location, Place>,
    rules: HashSet<Rule>,
}

impl Table {
    fn new(entries: impl Iterator<Item = Compiled>) -> Self {
        let mut table = Self::default();
        for Compiled { place, rules } in entries {
            if let Some((location, place)) = place {
                table
                    .places
                    .entry(location)
                    .and_modify(|old| *old = old.merged(place))
                    .or_insert(place);
            }
            table.rules.extend(rules);
        }
        table
    }
}

impl Rules for Table {
    fn place(&self, location: Location) -> Option<Place> {
        self.places.get(&location).copied()
    }

    fn has(&self, location: Location, &digest: &Words, grant: Grant) -> bool {
        self.rules.contains(&Rule {
            location,
            digest,
            grant,
        })
    }

    fn has_capabilities(&self, location: Location, digest: &Words, capabilities: u64) -> bool {
        let privileges = Privileges {
            capabilities,
            ..Privileges::default()
        };
        privileges
            .grants()
            .all(|grant| self.has(location, digest, grant))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        policy::Item,
        testing::{policy, record, seeded},
    };

    const MOUNTS: &[u8] = b"\
1 0 8:1 / / rw - ext4 /dev/sda1 rw
2 1 8:1 /opt /bound rw - ext4 /dev/sda1 rw
3 1 0:40 / /nfs rw - nfs4 server:/ rw";

    fn verdict(policy: &Policy, path: &str, content: &str, privileges: Privileges) -> Reason {
        let mounts = Mounts::parse(MOUNTS);
        let filesystems = [(
            Device::new(8, 1),
            Filesystem {
                trust: Trust::CACHED,
                magic: 0,
            },
        )]
        .into();
        let file = Facts {
            place: mounts.place_of(path.as_ref()).unwrap(),
            sha256: Digest::of(content.as_bytes()),
            size: content.len() as u64,
            privileges,
        };
        View {
            policy,
            mounts: &mounts,
            filesystems: &filesystems,
        }
        .assess(&file)
        .reason
    }

    #[test]
    fn names_each_reason() {
        let mut policy = policy(&[
            ("/opt/a", "A"),
            ("/opt/b", "B"),
            ("/nfs/a", "A"),
            ("/opt/bad", "X"),
        ]);
        policy.items.insert(Item::Ban(Digest::of(b"X")));
        policy.items.insert(Item::Record(Record {
            state: State::Retired,
            ..record("/opt/a", "old")
        }));
        for (path, content, reason) in [
            ("/opt/a", "A", Reason::Enrolled),
            ("/bound/a", "A", Reason::Enrolled),
            ("/opt/a", "a", Reason::Modified),
            ("/opt/a", "old", Reason::Modified),
            ("/opt/a", "B", Reason::WrongLocation),
            ("/tmp/a", "A", Reason::WrongLocation),
            ("/tmp/a", "new", Reason::NotEnrolled),
            ("/nfs/a", "A", Reason::UntrustedFilesystem),
            ("/opt/bad", "X", Reason::Revoked),
            ("/tmp/bad", "X", Reason::Revoked),
        ] {
            assert_eq!(
                verdict(&policy, path, content, Privileges::default()),
                reason,
                "{path} {content}"
            );
        }
    }

    #[test]
    fn a_file_may_lose_privileges_but_not_gain_them() {
        let granted = Privileges {
            set_user: Some(0),
            set_group: None,
            capabilities: 0b101,
        };
        let mut policy = Policy::default();
        policy.items.insert(Item::Record(Record {
            privileges: Some(granted),
            ..record("/a", "A")
        }));
        for (privileges, reason) in [
            (granted, Reason::Enrolled),
            (
                Privileges {
                    set_user: None,
                    capabilities: 0b100,
                    ..granted
                },
                Reason::Enrolled,
            ),
            (
                Privileges {
                    set_user: Some(1),
                    ..granted
                },
                Reason::GainedPrivilege,
            ),
            (
                Privileges {
                    set_group: Some(0),
                    ..granted
                },
                Reason::GainedPrivilege,
            ),
            (
                Privileges {
                    capabilities: 0b111,
                    ..granted
                },
                Reason::GainedPrivilege,
            ),
        ] {
            assert_eq!(
                verdict(&policy, "/a", "A", privileges),
                reason,
                "{privileges:?}"
            );
        }
    }

    proptest! {
        #![proptest_config(seeded(1024))]

        #[test]
        fn allows_exactly_the_unbanned_content_of_a_matching_record(
            records in prop::collection::vec(("/[ab]", "x{1,2}|y", any::<bool>(), any::<bool>()), 0..4),
            bans in prop::collection::vec("x{1,2}|y", 0..2),
            (path, content) in ("/[ab]", "x{1,2}|y"),
        ) {
            let mut policy = Policy::default();
            policy.items.extend(bans.iter().map(|content| Item::Ban(Digest::of(content.as_bytes()))));
            for (path, content, any_location, sized) in &records {
                let mut record = Record { any_location: *any_location, ..record(path, content) };
                record.size = record.size.filter(|_| *sized);
                policy.items.insert(Item::Record(record));
            }
            let expected = !bans.contains(&content)
                && records.iter().any(|record| record.1 == content && (record.2 || record.0 == path));
            let reason = verdict(&policy, &path, &content, Privileges::default());
            prop_assert_eq!(reason == Reason::Enrolled, expected);
        }
    }
}
