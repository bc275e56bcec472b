//! Transactions played out in a temporary directory.

use std::{collections::BTreeSet, fs, path::PathBuf};

use binauth_policy::{
    Digest, Edit, Record, State,
    software::{Manager, package::Package},
};

use super::*;
use crate::{
    archive::{Archive, Payload, Scripts},
    database::Phase,
    dpkg::Diversions,
};

struct Host {
    root: tempfile::TempDir,
    policy: BTreeSet<Record>,
}

fn package(name: &str, version: &str) -> Package {
    Package {
        manager: Manager::Dpkg,
        name: name.into(),
        version: version.into(),
        architecture: "all".into(),
        source_name: name.into(),
        source_version: version.into(),
        built_using: String::new(),
    }
}

impl Host {
    /// With version 1 of `tool` installed.
    fn new() -> Self {
        let mut host = Self {
            root: tempfile::tempdir().unwrap(),
            policy: BTreeSet::new(),
        };
        let files = [("bin", "one"), ("conf", "old"), ("same", "same")];
        host.announce(host.incoming("tool", "1", &files));
        host.write(&files);
        host.settle(&[("tool", "1", Phase::Installed)]);
        host
    }

    fn at(&self, name: &str) -> PathBuf {
        self.root.path().canonicalize().unwrap().join(name)
    }

    fn write(&self, files: &[(&str, &str)]) {
        for (name, content) in files {
            fs::write(self.at(name), content).unwrap();
        }
    }

    fn incoming(&self, name: &str, version: &str, files: &[(&str, &str)]) -> Incoming {
        let mut payload = Payload::default();
        for (name, content) in files {
            payload
                .code
                .insert(self.at(name), Digest::read(content.as_bytes()).unwrap());
        }
        let (package, scripts) = (package(name, version), Scripts::default());
        Incoming {
            archive: Archive {
                package,
                payload,
                scripts,
            },
            provenance: Provenance::Signed,
            may_move_code: true,
        }
    }

    fn announce(&mut self, incoming: Incoming) {
        let enrolled = |_: &_| Ok(self.policy.iter().cloned().collect());
        let records = prepare(&[incoming], &[], &Diversions::default(), enrolled).unwrap();
        self.policy.extend(records);
    }

    fn settle(&mut self, database: &[(&str, &str, Phase)]) {
        let packages: Vec<_> = database
            .iter()
            .map(|&(name, version, phase)| (package(name, version), phase))
            .collect();
        let listing = vec![self.at("bin"), self.at("bin.real"), self.at("bin-twin")];
        let edits = |policy: &BTreeSet<Record>| {
            let records = policy.iter().cloned().collect();
            reconcile(records, Manager::Dpkg, &packages, Unstarted::Drop, &|_| {
                Ok(listing.clone())
            })
            .unwrap()
        };
        for edit in edits(&self.policy) {
            match edit {
                Edit::Add(record) => self.policy.insert(record),
                Edit::Remove(record) => self.policy.remove(&record),
                other => panic!("unexpected {other:?}"),
            };
        }
        assert_eq!(edits(&self.policy), [], "a second pass changes nothing");
    }

    /// `file package@version` of each record in `state`, with `*` if it allows any location.
    fn records(&self, state: State) -> Vec<String> {
        let described = self
            .policy
            .iter()
            .filter(|record| record.state == state)
            .map(|record| {
                let id = record
                    .origin
                    .id
                    .rsplit('/')
                    .next()
                    .unwrap()
                    .replace("?arch=all", "");
                let name = record.path.as_path().file_name().unwrap().display();
                format!("{name} {id}{}", if record.any_location { "*" } else { "" })
            });
        described
            .into_iter()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }
}

const UPGRADE: [(&str, &str); 3] = [("bin", "two"), ("conf", "new"), ("same", "same")];
const VERSION_1: [&str; 3] = ["bin tool@1", "conf tool@1", "same tool@1"];

#[test]
fn an_upgrade_retires_what_it_replaced_and_keeps_a_kept_conffile() {
    let mut host = Host::new();
    host.announce(host.incoming("tool", "2", &UPGRADE));
    host.write(&[("bin", "two")]);
    host.settle(&[("tool", "2", Phase::Installed)]);
    assert_eq!(
        host.records(State::Current),
        ["bin tool@2", "conf tool@2", "same tool@2"]
    );
    assert_eq!(host.records(State::Retired), ["bin tool@1"]);
    assert_eq!(host.policy.len(), 4);
    assert!(
        host.policy
            .iter()
            .any(|record| record.sha256 == Digest::of(b"old"))
    );
}

#[test]
fn an_interrupted_upgrade_keeps_both_versions_and_an_abandoned_one_the_old() {
    let mut host = Host::new();
    host.announce(host.incoming("tool", "2", &UPGRADE));
    host.settle(&[("tool", "1", Phase::Unsettled)]);
    assert_eq!(host.policy.len(), 6);
    host.settle(&[("tool", "1", Phase::Installed)]);
    assert_eq!(host.records(State::Current), VERSION_1);
    assert_eq!(host.policy.len(), 3);
}

#[test]
fn a_package_enrolled_by_hand_waits_for_its_installation() {
    let mut host = Host::new();
    host.announce(Incoming {
        provenance: Provenance::Administrator,
        ..host.incoming("tool", "2", &UPGRADE[..1])
    });
    host.settle(&[("tool", "1", Phase::Installed)]);
    assert_eq!(host.records(State::Pending), ["bin tool@2"]);
    assert_eq!(host.records(State::Current), VERSION_1);
}

#[test]
fn removal_keeps_what_stays_until_the_purge() {
    let mut host = Host::new();
    fs::remove_file(host.at("bin")).unwrap();
    host.settle(&[("tool", "1", Phase::Removed)]);
    assert_eq!(host.records(State::Current), VERSION_1[1..]);
    host.settle(&[]);
    assert_eq!(host.records(State::Retired), VERSION_1);
    assert_eq!(host.policy.len(), 3);
}

#[test]
fn an_unannounced_upgrade_gains_nothing() {
    let mut host = Host::new();
    host.write(&UPGRADE);
    host.settle(&[("tool", "2", Phase::Installed)]);
    assert_eq!(host.records(State::Current), ["same tool@2"]);
}

#[test]
fn a_diverted_file_may_travel_and_is_then_pinned_to_its_new_place() {
    let mut host = Host::new();
    host.announce(host.incoming("tool", "1", &[("bin-twin", "one")]));
    host.write(&[("bin-twin", "one")]);
    let mut wrapper = host.incoming("wrapper", "1", &[("bin", "wrapped")]);
    wrapper.archive.scripts.divert = Some(Vec::new());
    host.announce(wrapper);
    assert!(host.records(State::Pending).contains(&"bin tool@1*".into()));
    host.write(&[("bin.real", "one"), ("bin", "wrapped")]);
    host.settle(&[
        ("tool", "1", Phase::Installed),
        ("wrapper", "1", Phase::Installed),
    ]);
    assert_eq!(
        host.records(State::Current),
        [
            "bin wrapper@1",
            "bin-twin tool@1",
            "bin.real tool@1",
            "conf tool@1",
            "same tool@1"
        ]
    );
    assert_eq!(host.policy.len(), 5);
}

#[test]
fn code_below_a_link_that_the_package_brings_is_enrolled_at_its_target() {
    let mut host = Host::new();
    let mut new = host.incoming("new", "1", &[("link/run", "run")]);
    new.archive
        .payload
        .symlinks
        .push((host.at("link"), "real".into()));
    host.announce(new);
    assert!(
        host.policy
            .iter()
            .any(|record| record.path.as_path() == host.at("real/run"))
    );
}
