//! The commands that change the policy.

use std::{fs, os::unix::process::ExitStatusExt, process::Command};

use crate::support::*;

/// Runs a changing command with `--json`, and returns how many records it added and removed.
#[track_caller]
fn change(command: &str) -> (u64, u64) {
    let before = status()["serial"].as_u64().unwrap();
    let report = try_sh(&format!("binauth --json {command}"))
        .succeeds()
        .json();
    let counts = (
        report["added"].as_u64().unwrap(),
        report["removed"].as_u64().unwrap(),
    );
    let changed = counts != (0, 0);
    assert_eq!(report["changed"], changed, "{report}");
    let after = status()["serial"].as_u64().unwrap();
    assert_eq!(
        after > before,
        changed && !command.contains("--dry-run"),
        "{report}"
    );
    assert_eq!(report["serial"], after);
    counts
}

pub(super) fn init_again_changes_nothing() {
    let (key, before) = (fs::read("/etc/binauth/key/host.key").unwrap(), status());
    binauth!("init").succeeds();
    assert_eq!(fs::read("/etc/binauth/key/host.key").unwrap(), key);
    assert_eq!(status()["serial"], before["serial"]);
    assert_enforcing();
}

pub(super) fn enroll_is_idempotent_and_replaces() {
    let directory = enter_test_directory();
    write_executable("a", &PROGRAM.saying(A));
    LIBRARY.unenrolled("lib/b.so");
    fs::write("data", "no code").unwrap();
    assert_eq!(change("enroll --dry-run ."), (2, 0));
    assert_refused("a");
    assert_eq!(change("enroll ."), (2, 0));
    assert_runs("a");
    assert_eq!(change("enroll ."), (0, 0));

    PROGRAM.unenrolled("a");
    assert_eq!(change("enroll --id pkg:generic/example/b@2 a"), (1, 1));
    assert_eq!(try_run("a").as_deref(), Ok(B));
    assert_eq!(
        records_under(format!("{directory}/a"))[0]["id"],
        "pkg:generic/example/b@2"
    );
    write_executable("a", &PROGRAM.saying(A));
    assert_refused("a");

    sh("chown user a");
    binauth!("enroll", "a").succeeds().says("writ");
}

pub(super) fn enroll_skips_what_it_cannot_read() {
    enter_test_directory();
    let serial = status()["serial"].clone();
    binauth!("enroll", "absent").exits(3).says("absent");
    assert_eq!(status()["serial"], serial);
    write_executable("a", &PROGRAM.saying(A));
    sh("mkfifo fifo");
    binauth!("enroll", "absent", "fifo", "a")
        .exits(1)
        .says("absent")
        .says("fifo");
    assert_runs("a");
}

pub(super) fn revoke_takes_effect_at_once_and_undo_takes_it_back() {
    enter_test_directory();
    assert_runs(PROGRAM.enrolled("a"));
    assert_eq!(change("revoke --dry-run a"), (0, 1));
    assert_runs("a");
    binauth!("revoke", "a").succeeds();
    assert_refused("a");
    assert_eq!(change("revoke a"), (0, 0));
    assert_eq!(change("undo --dry-run"), (1, 0));
    assert_refused("a");
    assert_eq!(change("undo"), (1, 0));
    assert_runs("a");

    fs::remove_file("a").unwrap();
    assert_eq!(change("revoke a"), (0, 1));
}

pub(super) fn revoke_names_and_kills_processes() {
    enter_test_directory();
    sh("cp /usr/bin/sleep sleeper; binauth enroll sleeper");
    let mut sleeper = Command::new("./sleeper").arg("120").spawn().unwrap();
    let named = binauth!("revoke", "sleeper");
    let survived = sleeper.try_wait().unwrap().is_none();
    let killed = try_sh("binauth undo; binauth revoke --kill sleeper");
    let status = sleeper.wait().unwrap();
    named.succeeds().says(&sleeper.id().to_string());
    killed.succeeds();
    assert!(survived && status.signal().is_some(), "{status}");
}

pub(super) fn a_banned_digest_is_refused_everywhere() {
    enter_test_directory();
    write_executable("one", &PROGRAM.saying("taboo"));
    assert_eq!(sh("binauth enroll one >/dev/null; ./one"), "taboo");
    let digest = &digest("one");
    binauth!("revoke", "--digest", digest).succeeds();
    assert_refused("one");
    assert_eq!(explained("one"), "revoked");
    sh("cp one two; binauth enroll two || true");
    assert_refused("two");
    binauth!("revoke", "--digest", digest, "--undo").succeeds();
    assert_eq!(sh("./one"), "taboo");
}

pub(super) fn backup_restore_and_rekey() {
    enter_test_directory();
    PROGRAM.enrolled("kept");
    binauth!("backup", "policy").succeeds();
    binauth!("revoke", "kept").succeeds();
    PROGRAM.enrolled("later");

    sh("head --bytes=-200 policy >cut; echo nonsense >junk");
    for bad in ["cut", "junk", "absent"] {
        binauth!("restore", bad).fails().says(bad);
    }
    assert_eq!(change("restore --dry-run policy"), (1, 1));
    assert_runs("later");
    assert_eq!(change("restore policy"), (1, 1));
    assert_runs("kept");
    assert_refused("later");

    let key = fs::read("/etc/binauth/key/host.key").unwrap();
    binauth!("rekey").succeeds();
    assert_ne!(fs::read("/etc/binauth/key/host.key").unwrap(), key);
    sh(RESTART);
    assert!(!status()["warnings"].to_string().contains("store"));
    assert_runs("kept");
    assert_refused("later");
}

pub(super) fn wrong_usage_exits_with_2() {
    let serial = status()["serial"].clone();
    for command in [
        "enroll",
        "revoke",
        "revoke --digest 12",
        "mode lax",
        "mode audit --for soon",
    ] {
        try_sh(&format!("binauth {command}")).exits(2);
    }
    assert_eq!(status()["serial"], serial);
    assert_enforcing();
}
