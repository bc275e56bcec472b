//! Records of the code inside an archive, which programs unpack to temporary names. Each is for any
//! location, has the path `ARCHIVE/MEMBER`, and lasts as long as the archive's record.

use std::{collections::BTreeSet, sync::Arc};

use crate::{Delta, Digest, Item, Origin, Policy, Privileges, RawPath, Record, Scope, State};

/// The attribute of a member that holds its archive's digest.
const ARCHIVE: &str = "archive";

impl Record {
    /// Whether its path leads into an archive, and so to no file.
    pub fn is_member(&self) -> bool {
        self.origin.attributes.contains_key(ARCHIVE)
    }

    /// The record of a member of this file, at a `path` below it.
    pub fn member(&self, path: RawPath, sha256: Digest, size: u64) -> Self {
        let mut origin = Origin::clone(&self.origin);
        if origin.is_package() {
            // A package manager would withdraw what its package does not list.
            origin.source = "file".into();
        }
        origin.set_components([]);
        origin
            .attributes
            .insert(ARCHIVE.into(), self.sha256.to_string());
        Self {
            any_location: true,
            privileges: Some(Privileges::default()),
            scope: self.scope.as_deref().map(Scope::for_members),
            ..Self::new(path, sha256, Some(size), origin.into())
        }
    }
}

impl Scope {
    /// An archive's limits hold for its members. Its marks are about its own place.
    pub(crate) fn for_members(&self) -> Arc<Self> {
        Arc::new(Self {
            jit: false,
            pin: false,
            ..self.clone()
        })
    }
}

impl Policy {
    /// The members whose archive has no live record after `delta`.
    pub(crate) fn orphans(&self, delta: &Delta) -> BTreeSet<Item> {
        let mut orphans = BTreeSet::new();
        for archive in delta.removed.iter().filter_map(Item::record) {
            let below = self.records_under(&archive.path);
            let mut members = below.filter(|record| record.is_member()).peekable();
            if archive.is_member() || members.peek().is_none() {
                continue;
            }
            let is_kept = |old: &&Record| !delta.removed.contains(&Item::Record((*old).clone()));
            let holders: Vec<_> = self
                .records_at(&archive.path)
                .filter(is_kept)
                .chain(crate::policy::records_at(&delta.added, &archive.path))
                .filter(|holder| holder.state != State::Retired)
                .map(|holder| (holder.sha256.to_string(), holder.scope().until))
                .collect();
            let is_held = |member: &&Record| {
                holders.iter().any(|(digest, until)| {
                    member.origin.attributes.get(ARCHIVE) == Some(digest)
                        && (until.is_none() || member.is_temporary())
                })
            };
            let unheld = members.filter(|member| !is_held(member));
            orphans.extend(unheld.cloned().map(Item::Record));
        }
        orphans
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Edit, testing::record};

    fn enrolment(archive: Record, library: &str) -> Vec<Edit> {
        let path = archive.path.as_path().join(library).into();
        let member = archive.member(path, Digest::of(library.as_bytes()), 1);
        vec![Edit::Replace(archive), Edit::Replace(member)]
    }

    fn after(changes: &[&[Edit]]) -> Policy {
        let mut policy = Policy::default();
        for edits in changes {
            policy.apply(&policy.plan(edits.to_vec()).unwrap());
        }
        policy
    }

    #[test]
    fn members_go_with_their_archive() {
        let old = record("/a.jar", "old");
        let both = [
            enrolment(old.clone(), "1.so"),
            enrolment(record("/b.jar", "old"), "1.so"),
        ];
        let members_after = |edits: &[Edit]| {
            let policy = after(&[&both.concat(), edits]);
            let members = policy.records().filter(|record| record.is_member());
            Vec::from_iter(members.map(|record| record.path.to_string())).join(" ")
        };
        let relabelled = Record {
            origin: Origin::new("other", "file").into(),
            ..old.clone()
        };
        let retired = Record {
            state: State::Retired,
            ..old.clone()
        };
        assert_eq!(
            members_after(&[Edit::Replace(relabelled)]),
            "/a.jar/1.so /b.jar/1.so"
        );
        assert_eq!(members_after(&[Edit::Remove(old)]), "/b.jar/1.so");
        assert_eq!(members_after(&[Edit::Replace(retired)]), "/b.jar/1.so");
        assert_eq!(
            members_after(&enrolment(record("/a.jar", "new"), "2.so")),
            "/a.jar/2.so /b.jar/1.so"
        );
    }

    #[test]
    fn a_new_member_inherits_the_limits_of_its_archive() {
        let scope = Scope {
            users: [7].into(),
            pin: true,
            ..Scope::default()
        };
        let limited = Record {
            scope: Some(scope.into()),
            ..record("/a.jar", "old")
        };
        let upgrade = enrolment(record("/a.jar", "new"), "2.so");
        let policy = after(&[&enrolment(limited, "1.so"), &upgrade]);
        let scopes = policy.records().map(Record::scope);
        let scopes = scopes.map(|scope| (scope.users.contains(&7), scope.pin));
        assert!(scopes.eq([(true, true), (true, false)]));
    }
}
