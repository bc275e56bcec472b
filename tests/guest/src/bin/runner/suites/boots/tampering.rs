//! Editing the store behind the daemon's back.

use std::fs;

use serde_json::json;

use crate::support::*;

const STORE: &str = "/var/lib/binauth/store";
const SNAPSHOT: &str = "/var/lib/binauth/store/snapshot";
/// Enrolled as A. The edits try to pass B off in its place.
const TARGET: &str = "/srv/tampering/target";
const KEPT: &str = "/srv/tampering/kept";
const REVOKED: &str = "/srv/tampering/revoked";

pub(super) fn enrol_and_revoke() {
    PROGRAM.enrolled(KEPT);
    PROGRAM.enrolled(TARGET);
    PROGRAM.unenrolled(TARGET);
    PROGRAM.enrolled(REVOKED);
    binauth!("revoke", REVOKED).succeeds();
}

fn digest(path: &str) -> Vec<u8> {
    let hex = sh(&format!("sha256sum {path}"));
    (0..64)
        .step_by(2)
        .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap())
        .collect()
}

/// Gives every record of A in `file` the digest of B.
fn alter_digests(file: &str) {
    let (a, b) = (digest(KEPT), digest(TARGET));
    let mut bytes = fs::read(file).unwrap();
    let mut altered = 0;
    while let Some(at) = bytes.windows(a.len()).position(|window| window == a) {
        bytes[at..at + b.len()].copy_from_slice(&b);
        altered += 1;
    }
    assert!(altered > 0, "{file} does not hold A's digest");
    fs::write(file, bytes).unwrap();
}

#[track_caller]
fn assert_policy_intact() {
    assert_runs(KEPT);
    assert_refused(TARGET);
    assert_refused(REVOKED);
}

#[track_caller]
fn assert_reported() {
    assert_ne!(status()["warnings"], json!([]));
    assert_policy_intact();
}

pub(super) fn c11_edit_the_store_offline() {
    sh("systemctl stop binauthd");
    alter_digests(SNAPSHOT);
}

pub(super) fn c11_the_offline_edit_grants_nothing() {
    assert_reported();
    assert!(daemon_log().contains("snapshot"), "{}", daemon_log());
}

#[track_caller]
fn assert_repaired_after(edit: impl FnOnce()) {
    sh("systemctl stop binauthd");
    edit();
    sh(RESTART);
    assert_reported();
}

pub(super) fn c11_each_edit_is_reported_and_repaired() {
    enter_test_directory();
    let snapshot = || fs::read(SNAPSHOT).unwrap();
    // What the snapshot gains when the revoked file is enrolled once more.
    let enrol_and_revoke_again = || {
        let before = snapshot();
        enroll(REVOKED);
        let enrolled = snapshot();
        binauth!("revoke", REVOKED).succeeds();
        assert!(enrolled.starts_with(&before) && snapshot().starts_with(&enrolled));
        (enrolled[before.len()..].to_vec(), enrolled)
    };

    let (_, without_revocation) = enrol_and_revoke_again();
    assert_repaired_after(|| fs::write(SNAPSHOT, without_revocation).unwrap());
    let (addition, _) = enrol_and_revoke_again();
    assert_repaired_after(|| fs::write(SNAPSHOT, [snapshot(), addition].concat()).unwrap());
    assert_repaired_after(|| fs::remove_file(SNAPSHOT).unwrap());

    enroll(REVOKED);
    sh(&format!(
        "systemctl stop binauthd; cp -a {STORE}/sled old; {RESTART}"
    ));
    binauth!("revoke", REVOKED).succeeds();
    assert_repaired_after(|| drop(sh(&format!("rm -r {STORE}/sled; mv old {STORE}/sled"))));
    assert_repaired_after(|| alter_digests(&format!("{STORE}/sled/db")));

    sh(RESTART);
    assert_eq!(status()["warnings"], json!([]));
}

pub(super) fn lost_changes_are_told_until_the_loss_is_accepted() {
    enter_test_directory();
    let earlier = fs::read(SNAPSHOT).unwrap();
    let lost = ["a", "b"].map(|name| PROGRAM.enrolled(name));
    sh(&format!("systemctl stop binauthd; rm -r {STORE}/sled"));
    fs::write(SNAPSHOT, earlier).unwrap();
    for _ in 0..2 {
        sh(RESTART);
        binauth!("status").says("the store has lost 2 changes");
    }
    assert_refused(lost[0]);
    assert_policy_intact();
    binauth!("init", "--accept-store").succeeds();
    assert_eq!(status()["warnings"], json!([]));
}

pub(super) fn a_store_damaged_twice_keeps_the_pinned_policy() {
    sh(&format!(
        "systemctl stop binauthd; echo junk >{SNAPSHOT}; rm -r {STORE}/sled"
    ));
    try_sh(RESTART).fails();
    assert!(daemon_log().contains("init --reset"), "{}", daemon_log());
    binauth!("status").exits(3);
    assert_policy_intact();

    binauth!("init", "--reset").succeeds();
    assert_eq!(status()["mode"], "audit");
    assert_eq!(explained("/usr/bin/ls"), "enrolled");
    assert_eq!(records_under("/srv").len(), 0);
}
