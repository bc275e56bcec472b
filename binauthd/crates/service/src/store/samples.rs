//! What version 1 of each format wrote, in tests/samples. Those files never change: every later
//! binauth must read them.

use std::fs;

use binauth_host::tpm::emulator::Emulator;
use binauth_policy::{
    Digest, Item, Mode, ModeSetting, Origin, Policy, Privileges, Record, Revert, State,
    testing::record,
};
use tempfile::TempDir;
use test_support::made_by;

use super::{Store, StorePaths};
use crate::{
    attest::{Expected, Report},
    backup,
    history::{self, Act, Head, History},
};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../tests/samples");

/// Every kind of item, and every field of each.
fn policy() -> Policy {
    let mut origin = Origin::new("pkg:deb/debian/tool@1?arch=amd64", "dpkg");
    origin
        .attributes
        .insert("provenance".into(), "signed".into());
    let records = [
        Record {
            privileges: Some(Privileges {
                set_user: Some(0),
                set_group: Some(42),
                capabilities: 1 << 13,
            }),
            origin: origin.into(),
            ..record("/usr/bin/tool", "A")
        },
        Record {
            path: b"/opt/not UTF-8 \xff\n"[..].into(),
            state: State::Retired,
            ..record("", "B")
        },
        Record {
            size: None,
            any_location: true,
            state: State::Pending,
            ..record("", "C")
        },
    ];
    let others = [
        Item::Ban(Digest::of(b"D")),
        Item::Document {
            name: "name".into(),
            content: "two\nlines".into(),
        },
        Item::Mode(ModeSetting {
            mode: Mode::Audit,
            revert: Some(Revert {
                at: "2030-01-02T03:04:05Z".parse().unwrap(),
                to: Mode::Enforce,
            }),
        }),
    ];
    Policy {
        serial: 2,
        items: records
            .map(Item::Record)
            .into_iter()
            .chain(others)
            .collect(),
    }
}

/// The sample store, after a shell command has run in its directory.
fn open_after(command: &str) -> (TempDir, Store, Policy) {
    let home = made_by(&format!(
        "tar --no-same-owner -xf '{SAMPLES}/store-v1.tar.gz'; cd store; {command}"
    ));
    let paths = StorePaths {
        directory: home.path().join("store"),
        key: home.path().join("key/host.key"),
        tpm: home.path().join("no-tpm"),
        scratch: home.path().join("scratch"),
    };
    let (store, policy) = Store::open(paths).unwrap();
    (home, store, policy)
}

#[test]
fn a_store_of_version_1_opens_from_either_copy() {
    for (command, repairs) in [("true", 0), ("rm snapshot", 1), ("rm -r sled", 1)] {
        let (_home, store, opened) = open_after(command);
        assert_eq!(opened, policy(), "{command}");
        assert_eq!(store.warnings().count(), repairs, "{command}");
    }
}

#[test]
fn a_store_of_version_1_starts_with_an_empty_history() {
    let (_home, mut store, mut policy) = open_after("true");
    let history = History::beside(store.paths());
    assert!(history.read(Head::of(&policy)).unwrap().changes.is_empty());
    history::commit_without_daemon(&mut store, &mut policy, Act::Edit, Default::default(), None)
        .unwrap();
    let changes = history.read(Head::of(&policy)).unwrap().changes;
    assert!(matches!(&changes[..], [only] if only.entry.serial == 3 && only.is_verified));
}

#[test]
fn a_tpm_keeps_the_keys_and_the_count_of_version_1() {
    let unpack = || {
        made_by(&format!(
            "tar --no-same-owner -xf '{SAMPLES}/tpm-v1.tar.gz'"
        ))
    };
    let (home, tpm) = (unpack(), Emulator::with_state(unpack()));
    let paths = StorePaths {
        directory: home.path().join("store"),
        key: home.path().join("key/host.key"),
        tpm: tpm.device.clone(),
        scratch: home.path().join("scratch"),
    };
    let (store, opened) = Store::open(paths).unwrap();
    assert!(store.is_key_sealed());
    assert_eq!(opened.items, policy().items);

    let expected = Expected {
        key: tpm.open().attestation_key().unwrap(),
        nonce: "0123456789abcdef".parse().unwrap(),
        pcr: "13".parse().unwrap(),
        start: None,
    };
    let report = fs::read(format!("{SAMPLES}/report-v1.jsonl")).unwrap();
    let report = Report::read(&report[..]).unwrap();
    report.authenticate(&expected).unwrap();
}

#[test]
fn a_backup_of_version_1_is_read() {
    let bytes = fs::read(format!("{SAMPLES}/backup-v1.jsonl")).unwrap();
    let (items, history) = backup::read(&bytes[..]).unwrap();
    assert!(history.is_empty());
    assert_eq!(items, policy().items.into_iter().collect::<Vec<_>>());
}
