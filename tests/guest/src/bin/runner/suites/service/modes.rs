//! Audit mode, the lock-out check and honest status.

use std::time::{Duration, Instant};

use crate::support::*;

pub(super) fn c15_audit_mode_refuses_nothing() {
    let directory = enter_test_directory();
    LIBRARY.enrolled("a.so");
    PROGRAM.unenrolled("b");
    let audit = auditing();
    let status = status();
    assert!(
        status["mode"] == "audit" && status["enforcing"] == false,
        "{status}"
    );
    assert_eq!(status["hooks_live"], true);
    assert_eq!(sh("./b"), B);
    assert_eq!(
        event_for(&format!("{directory}/b"), "exec")["verdict"],
        "would-deny"
    );
    assert_eq!(
        binauth!("explain", "--json", "b").exits(1).json_lines()[0]["verdict"],
        "would-deny"
    );

    try_sh("timeout 120 binauthd")
        .fails()
        .says("already running");
    binauth!("status").succeeds();

    let mapping = Mapping::code("a.so").unwrap();
    sh("systemctl stop binauthd");
    assert_eq!(sh("./b"), B);
    patch(&open_for_writing("a.so").unwrap(), LIBRARY, B);
    assert_eq!(sh("LD_PRELOAD=./a.so /usr/bin/true"), B);
    drop((mapping, audit));

    // What audit mode let through left no trace of permission.
    assert_refused("b");
    assert_does_not_load("a.so");
}

pub(super) fn c17_a_lock_out_is_declined() {
    let libc = &format!("{LIBRARIES}/libc.so.6");
    let serial = status()["serial"].clone();
    binauth!("revoke", libc)
        .exits(1)
        .says("libc.so.6")
        .says("--force");
    binauth!("revoke", "--digest", digest(libc))
        .exits(1)
        .says("libc.so.6");
    binauth!("revoke", format!("{LIBRARIES}/security/pam_unix.so"))
        .exits(1)
        .says("pam_unix");
    assert_eq!(status()["serial"], serial);

    let _audit = auditing();
    let loader = sh(&format!("realpath {LD_SO}"));
    binauth!("revoke", "--force", loader).succeeds();
    let _restore = Afterwards("binauth undo");
    binauth!("mode", "enforce").exits(1).says(&loader);
    assert_eq!(status()["mode"], "audit");
}

pub(super) fn c17_a_trial_reverts_without_the_daemon() {
    enter_test_directory();
    PROGRAM.unenrolled("b");
    let _audit = auditing();
    // A slow guest may miss the trial altogether, and then gets a longer one.
    for seconds in [6, 30, 150] {
        let (start, length) = (Instant::now(), Duration::from_secs(seconds));
        binauth!("mode", "enforce", "--for", format!("{seconds}s")).succeeds();
        sh("systemctl kill --signal=KILL binauthd; systemctl stop binauthd");
        let was_refused = try_run("b").is_err();
        wait_until("the trial is over", || try_run("b").is_ok());
        assert!(start.elapsed() >= length, "the trial ended early");
        sh(RESTART);
        assert_eq!(status()["mode"], "audit");
        if was_refused {
            return;
        }
    }
    panic!("B was never refused");
}
