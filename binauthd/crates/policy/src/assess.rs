//! The verdict that the kernel would give, worked out in user space with the kernel's own function.

use std::{collections::HashMap, path::Path};

use binauth_common::{
    container::{Admission, Binding},
    decision::{self, Layer, Rules, Subject},
    location::Location,
    profile::Features,
    rules::{Filesystem, Grant, NO_DIGEST, Trust},
};

use crate::{
    Compiler, Device, Digest, FilePlace, Item, Mounts, Preview, Privileges, Profile, Profiles,
    RawPath, Reason, Record, State, image, rule_table::RuleTable,
};

/// What is known of a file that was read.
#[derive(Clone, Debug)]
pub struct FileFacts {
    pub place: FilePlace,
    pub sha256: Digest,
    pub size: u64,
    pub privileges: Privileges,
}

/// Who runs or maps a file, and the facts about it that only the kernel knows.
#[derive(Clone, Debug)]
pub struct Circumstances {
    pub uid: u32,
    pub groups: Vec<u32>,
    /// The profile's number.
    pub profile: u8,
    /// Executed, rather than mapped or read.
    pub is_program: bool,
    pub layer: Layer,
    /// On an overlay, the trust in the filesystem beneath.
    pub trust: Option<Trust>,
    /// The file lies in this user's own home.
    pub is_at_home: bool,
    /// Asks what holds once every temporary record has ended.
    pub ignores_temporary: bool,
    /// Absent outside a container, and for one whose overlay the daemon has not bound.
    pub binding: Option<Binding>,
    /// In drift mode: the file is a copy of one that the image shipped.
    pub is_shipped: bool,
}

impl Circumstances {
    /// The case of a user whom no record names, running a program under this profile.
    pub fn anyone(profile: u8) -> Self {
        Self {
            uid: u32::MAX,
            groups: Vec::new(),
            profile,
            is_program: true,
            layer: Layer::NONE,
            trust: None,
            is_at_home: false,
            ignores_temporary: false,
            binding: None,
            is_shipped: false,
        }
    }
}

pub struct Assessment<'a> {
    pub reason: Reason,
    /// The record that allows the file, or else the one that it comes closest to.
    pub record: Option<&'a Record>,
}

/// All that a verdict depends on.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub policy: Preview<'a>,
    pub mounts: &'a Mounts,
    pub profiles: &'a Profiles,
    pub filesystems: &'a HashMap<Device, Filesystem>,
}

impl<'a> View<'a> {
    pub fn trust(&self, device: Device) -> Trust {
        self.filesystems
            .get(&device)
            .map_or(Trust::NONE, |filesystem| filesystem.trust)
    }

    /// The records whose path leads to `place`, or has it as its host place.
    pub fn records_of(&self, place: &FilePlace) -> Vec<&'a Record> {
        let mut paths = self.mounts.paths_of(place);
        if self.mounts.host_place_of(&place.path).as_ref() == Some(place) {
            let own = RawPath::from(place.path.as_path());
            paths.extend((!paths.contains(&own)).then_some(own));
        }
        paths
            .iter()
            .flat_map(|path| self.policy.records_at(path))
            .collect()
    }

    pub fn compiler(&self, key: [u64; 2]) -> Compiler<'a> {
        Compiler {
            key,
            mounts: self.mounts,
            profiles: self.profiles,
        }
    }

    /// Where the hooks judge a file to be, given the location that they report under `key`. That is
    /// another place than its own only if a record names it.
    pub fn place_for_hooks(
        &self,
        file: &FileFacts,
        key: [u64; 2],
        location: Location,
    ) -> FilePlace {
        let is_it = |place: &FilePlace| self.compiler(key).locate(place) == location;
        if location == Location::NOWHERE || is_it(&file.place) {
            return file.place.clone();
        }
        let name = file.place.path.file_name();
        self.policy
            .records()
            .map(|record| record.path.as_path())
            .filter(|path| path.file_name() == name)
            .flat_map(|path| self.mounts.places_of(path))
            .find(is_it)
            .unwrap_or_else(|| file.place.clone())
    }

    /// The verdict on the host, for those whom the file's record is for.
    pub fn assess(&self, file: &FileFacts) -> Assessment<'a> {
        let mut assessment = self.assess_in(file, &Circumstances::anyone(0));
        if matches!(assessment.reason, Reason::WrongUser | Reason::WrongProfile) {
            let allowed = assessment.record.and_then(|record| record.privileges);
            let has_gained = allowed.is_some_and(|allowed| !file.privileges.are_within(allowed));
            assessment.reason = if has_gained {
                Reason::GainedPrivilege
            } else {
                Reason::Enrolled
            };
        }
        assessment
    }

    pub fn assess_in(&self, file: &FileFacts, case: &Circumstances) -> Assessment<'a> {
        let in_image = self
            .is_in_container(case)
            .then(|| RawPath::from(file.place.path.as_path()));
        let here = match &in_image {
            Some(path) => self.policy.image_files_at(path).collect(),
            None => self.records_of(&file.place),
        };
        let is_same = |record: &&Record| record.sha256 == file.sha256;
        if let Some(binding) = &case.binding {
            return self.assess_in_container(file, case, binding, &here);
        }
        // Most files are settled by their own records, without a search of the whole policy.
        if self.decide(file, case, &here, &[]).is_ok() {
            return Assessment {
                reason: Reason::Enrolled,
                record: here.into_iter().find(is_same),
            };
        }
        let same_content: Vec<_> = self.policy.records().filter(is_same).collect();
        let elsewhere = same_content
            .iter()
            .copied()
            .find(|record| record.state != State::Retired && !here.contains(record));
        let (reason, record) = match self.decide(file, case, &here, &same_content) {
            Ok(()) => (
                Reason::Enrolled,
                same_content
                    .iter()
                    .copied()
                    .max_by_key(|record| record.any_location),
            ),
            // The kernel does not hash what cannot match, so it does not know these two.
            Err(Reason::NotEnrolled | Reason::Modified) if self.policy.is_banned(file.sha256) => {
                (Reason::Revoked, same_content.first().copied())
            }
            Err(Reason::NotEnrolled | Reason::Modified)
                if elsewhere.is_some() && in_image.is_none() =>
            {
                (Reason::WrongLocation, elsewhere)
            }
            Err(reason) => {
                let closest = here.iter().copied().find(is_same).or(here.first().copied());
                (reason, closest.or(same_content.first().copied()))
            }
        };
        Assessment { reason, record }
    }

    fn assess_in_container(
        &self,
        file: &FileFacts,
        case: &Circumstances,
        binding: &Binding,
        here: &[&'a Record],
    ) -> Assessment<'a> {
        let own = image::admitted(binding);
        let is_own = |record: &&Record| own.is_some() && record.origin.image_id() == own;
        let is_same = |record: &&Record| record.sha256 == file.sha256;
        let all = || self.policy.items().filter_map(Item::any_record);
        // Any record of the image shows that it is enrolled.
        let others: Vec<_> = all().filter(is_same).chain(all().find(is_own)).collect();
        let reason = self.decide(file, case, here, &others).err();
        let counts = |record: &&Record| case.layer == Layer::NONE || is_own(record);
        let (here, others) = (here.iter().copied(), others.into_iter());
        let mut same = here.clone().chain(others).filter(counts).filter(is_same);
        Assessment {
            reason: reason.unwrap_or(Reason::Enrolled),
            record: same.next().or(here.clone().find(counts)),
        }
    }

    fn is_in_container(&self, case: &Circumstances) -> bool {
        case.layer != Layer::NONE && self.profiles.numbered(case.profile).settings.containers
    }

    fn decide(
        &self,
        file: &FileFacts,
        case: &Circumstances,
        here: &[&Record],
        others: &[&Record],
    ) -> Result<(), Reason> {
        let (compiler, is_in_container) = (self.compiler([0; 2]), self.is_in_container(case));
        let here = here.iter().map(|record| (record, is_in_container));
        let others = others.iter().map(|it| (it, it.origin.image_id().is_some()));
        let records = here.chain(others).filter_map(|(record, is_of_an_image)| {
            if is_of_an_image {
                Some(compiler.image_file(record))
            } else {
                compiler.record(record)
            }
        });
        let ban = self
            .policy
            .is_banned(file.sha256)
            .then(|| Compiler::ban(file.sha256));
        let entries = records.chain(ban);
        let entries = entries.filter(|entry| !case.ignores_temporary || entry.until.is_none());
        let mut rules = RuleTable::new(entries, &case.groups);
        rules.is_shipped = case.is_shipped;
        let profile = self.profiles.numbered(case.profile).word;
        let mut subject = Subject {
            size: file.size,
            trust: case.trust.unwrap_or(self.trust(file.place.device)),
            layer: case.layer,
            profile,
            uid: case.uid,
            needs_role: case.is_program && profile.has(Features::ROLES),
            ..Subject::UNKNOWN
        };
        if is_in_container {
            subject.in_image = compiler.locate_in_image(&file.place.path);
        } else {
            subject.location = compiler.locate(&file.place);
        }
        if let Some(binding) = case.binding {
            let takes_any = binding.admission == Admission::ANY_IMAGE;
            subject.put_in_container(&rules, Location::image(binding.key), takes_any);
        }
        subject.needs_no_record = subject.is_of_any_image();
        let digest = file.sha256.words();
        let verdict = decision::screen(&rules, &subject)
            .and_then(|()| decision::judge(&rules, &subject, &digest))
            .and_then(|pass| {
                if !pass.has_rule() {
                    return Ok(());
                }
                decision::judge_privileges(
                    &rules,
                    pass.location(&subject),
                    &digest,
                    &file.privileges,
                )
            });
        match verdict {
            Err(Reason::NotEnrolled | Reason::Modified | Reason::GainedPrivilege)
                if self.is_in_workspace(&file.place, case) =>
            {
                Ok(())
            }
            verdict => verdict,
        }
    }

    pub fn is_in_workspace(&self, place: &FilePlace, case: &Circumstances) -> bool {
        let profile = self.profiles.numbered(case.profile);
        if !profile.word.has(Features::WORKSPACES) {
            return false;
        }
        let compiler = self.compiler([0; 2]);
        let rules = RuleTable::new([compiler.directories()].into_iter(), &[]);
        let is_workspace = |path: &Path| {
            let location = compiler.locate(&FilePlace {
                device: place.device,
                path: path.into(),
            });
            rules.has(location, &NO_DIGEST, Grant::workspace(case.profile))
        };
        let above = place.path.ancestors().skip(1);
        case.is_at_home && profile.has_homes()
            || above.take(decision::MAX_LEVELS_BELOW).any(is_workspace)
    }

    /// A profile for people who build, under which a file that is refused would run.
    pub fn profile_allowing(&self, file: &FileFacts, case: &Circumstances) -> Option<&'a Profile> {
        let wider = Features::WORKSPACES.union(Features::ANY_LOCATION);
        let mut candidates = self
            .profiles
            .iter()
            .skip(1)
            .filter(|it| it.word.has(wider) && !it.settings.containers);
        candidates.find(|profile| {
            let case = Circumstances {
                profile: profile.word.number(),
                ..case.clone()
            };
            self.assess_in(file, &case).reason == Reason::Enrolled
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use test_support::seeded;

    use super::*;
    use crate::{
        Item, Policy, Scope,
        testing::{policy, record},
    };

    const MOUNTS: &[u8] = b"\
1 0 8:1 / / rw - ext4 /dev/sda1 rw
2 1 8:1 /opt /bound rw - ext4 /dev/sda1 rw
3 1 0:40 / /nfs rw - nfs4 server:/ rw";

    fn verdict(policy: &Policy, path: &str, content: &str, privileges: Privileges) -> Reason {
        verdict_in(policy, path, content, privileges, &Circumstances::anyone(0))
    }

    /// Numbered by name: box is 1, dev 2 and web 3.
    const PROFILES: &str = "[profile.box]\ncontainers = true\n[profile.web]\nroles = ['web']\n\
                            [profile.dev]\nworkspaces = ['/home']\nany_location = true";

    fn verdict_in(
        policy: &Policy,
        path: &str,
        content: &str,
        privileges: Privileges,
        case: &Circumstances,
    ) -> Reason {
        let config = crate::config::Config::from_text(PROFILES).unwrap();
        let mounts = Mounts::parse(MOUNTS);
        let filesystems = [(Device::new(8, 1), Filesystem::new(Trust::CACHED, 0))].into();
        let file = FileFacts {
            place: mounts.place_of(path.as_ref()).unwrap(),
            sha256: Digest::of(content.as_bytes()),
            size: content.len() as u64,
            privileges,
        };
        View {
            policy: policy.into(),
            mounts: &mounts,
            filesystems: &filesystems,
            profiles: &config.profiles,
        }
        .assess_in(&file, case)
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
    fn a_record_holds_for_its_audience_alone() {
        let mut policy = policy(&[("/open", "O")]);
        for (path, content, scope) in [
            ("/people", "P", r#"{"users":[7],"groups":[8]}"#),
            ("/role", "R", r#"{"roles":["web"]}"#),
            ("/both", "B", r#"{"users":[7],"profiles":["dev"]}"#),
        ] {
            let scope = Some(serde_json::from_str::<Scope>(scope).unwrap().into());
            policy.items.insert(Item::Record(Record {
                scope,
                ..record(path, content)
            }));
        }
        for (path, content, (uid, gid, profile), reason) in [
            ("/people", "P", (7, 1, 0), Reason::Enrolled),
            ("/people", "P", (1, 8, 0), Reason::Enrolled),
            ("/people", "P", (0, 0, 0), Reason::WrongUser),
            ("/people", "P", (7, 8, 3), Reason::WrongProfile),
            ("/role", "R", (1, 1, 3), Reason::Enrolled),
            ("/role", "R", (1, 1, 0), Reason::Enrolled),
            ("/open", "O", (0, 0, 3), Reason::WrongProfile),
            ("/both", "B", (7, 1, 2), Reason::Enrolled),
            ("/both", "B", (7, 1, 0), Reason::WrongProfile),
            ("/both", "B", (1, 1, 2), Reason::WrongUser),
            ("/tmp/copy", "O", (1, 1, 2), Reason::Enrolled),
            ("/tmp/copy", "P", (1, 1, 2), Reason::WrongUser),
            ("/home/a/new", "N", (1, 1, 2), Reason::Enrolled),
            ("/home/a/new", "N", (1, 1, 0), Reason::NotEnrolled),
            ("/homely", "N", (1, 1, 2), Reason::NotEnrolled),
        ] {
            let case = Circumstances {
                uid,
                groups: vec![gid],
                ..Circumstances::anyone(profile)
            };
            assert_eq!(
                verdict_in(&policy, path, content, Privileges::default(), &case),
                reason,
                "{path} {case:?}"
            );
        }
    }

    #[test]
    fn an_image_grants_only_in_a_containers_lower_layers() {
        let mut policy = Policy::default();
        policy.items.insert(Item::ImageFile(record("/a", "A")));
        for (layer, profile, reason) in [
            (Layer::LOWER, 1, Reason::Enrolled),
            (Layer::UPPER, 1, Reason::Modified),
            (Layer::SPLIT, 1, Reason::Modified),
            (Layer::NONE, 1, Reason::NotEnrolled),
            (Layer::LOWER, 0, Reason::NotEnrolled),
        ] {
            let case = Circumstances {
                layer,
                ..Circumstances::anyone(profile)
            };
            assert_eq!(
                verdict_in(&policy, "/a", "A", Privileges::default(), &case),
                reason,
                "{case:?}"
            );
        }
    }

    #[test]
    fn a_container_runs_the_code_of_its_own_image() {
        let id = |name: &str| Digest::of(name.as_bytes());
        let mut policy = Policy::default();
        for (name, content) in [("one", "A"), ("two", "B")] {
            let mut origin = crate::Origin::new(name, image::BY_HAND);
            origin
                .attributes
                .insert(image::ID.into(), id(name).to_string());
            let origin = origin.into();
            policy.items.insert(Item::ImageFile(Record {
                origin,
                ..record("/a", content)
            }));
        }
        let (enrolled, any) = (Admission::IF_ENROLLED, Admission::ANY_IMAGE);
        for (name, admission, layer, path, content, reason) in [
            ("one", enrolled, Layer::LOWER, "/a", "A", Reason::Enrolled),
            (
                "one",
                enrolled,
                Layer::UPPER,
                "/link",
                "A",
                Reason::Enrolled,
            ),
            ("one", enrolled, Layer::LOWER, "/a", "B", Reason::Modified),
            (
                "one",
                enrolled,
                Layer::COPIED_UP,
                "/a",
                "B",
                Reason::Modified,
            ),
            (
                "one",
                enrolled,
                Layer::UPPER,
                "/b",
                "B",
                Reason::NotEnrolled,
            ),
            (
                "one",
                enrolled,
                Layer::NONE,
                "/volume",
                "B",
                Reason::Enrolled,
            ),
            (
                "one",
                enrolled,
                Layer::NONE,
                "/volume",
                "C",
                Reason::NotEnrolled,
            ),
            (
                "other",
                enrolled,
                Layer::LOWER,
                "/a",
                "A",
                Reason::ImageNotEnrolled,
            ),
            (
                "other",
                enrolled,
                Layer::NONE,
                "/volume",
                "A",
                Reason::NotEnrolled,
            ),
            ("other", any, Layer::LOWER, "/c", "C", Reason::Enrolled),
            ("other", any, Layer::UPPER, "/c", "C", Reason::NotEnrolled),
            (
                "other",
                any,
                Layer::UPPER,
                "/c",
                "shipped",
                Reason::Enrolled,
            ),
            (
                "one",
                enrolled,
                Layer::UPPER,
                "/c",
                "shipped",
                Reason::NotEnrolled,
            ),
        ] {
            let binding = Binding {
                image: id(name).words(),
                key: image::key(id(name)),
                device: 0,
                admission,
            };
            let case = Circumstances {
                layer,
                binding: Some(binding),
                is_shipped: content == "shipped",
                ..Circumstances::anyone(1)
            };
            let verdict = verdict_in(&policy, path, content, Privileges::default(), &case);
            assert_eq!(verdict, reason, "{name} {layer:?} {path} {content}");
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
                    if !sized {
    record.size = None;
    }
                    policy.items.insert(Item::Record(record));
                }
                let expected = !bans.contains(&content)
                    && records.iter().any(|record| record.1 == content && (record.2 || record.0 == path));
                let reason = verdict(&policy, &path, &content, Privileges::default());
                prop_assert_eq!(reason == Reason::Enrolled, expected);
            }
        }
}
