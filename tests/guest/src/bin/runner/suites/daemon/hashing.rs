//! Digests that the daemon hands to the kernel.

use std::{fs, process::Command};

use crate::support::*;

pub(super) fn no_hook_hashes_what_was_just_enrolled() {
    enter_test_directory();
    // Too large to be hashed before `enroll` returns.
    write_executable("a", &[PROGRAM.saying(A), vec![0; 5 << 20]].concat());
    let early = Mapping::data("a");
    enroll("a");
    // mprotect cannot hash, so it passes only once the digest is there.
    wait_until("the daemon has hashed it", || {
        early.make_executable().is_ok()
    });
    let misses = || status()["cache"]["misses"].clone();
    let before = misses();
    assert_runs("a");
    assert_eq!(misses(), before);
}

pub(super) fn a_changed_file_is_reported_without_being_run() {
    let program = PROGRAM.enrolled(enter_test_directory() + "/a");
    assert_runs(&program);
    patch(&open_for_writing(&program).unwrap(), PROGRAM, B);
    wait_until("the change is logged", || {
        daemon_log().contains(&format!("{program} was modified"))
    });
    assert_refused(&program);
}

/// By then it may be sound and in use again, and a reader would get its next writer refused.
pub(super) fn a_refused_file_is_not_opened_for_a_digest_that_the_hook_has() {
    let program = PROGRAM.enrolled(enter_test_directory() + "/a");
    patch(&open_for_writing(&program).unwrap(), PROGRAM, B);
    wait_until("the change is logged", || {
        daemon_log().contains(&format!("{program} was modified"))
    });
    let _resumed = Afterwards("pkill -CONT -x binauthd");
    sh("pkill -STOP -x binauthd");
    assert_refused(&program);
    // Any open for reading breaks a write lease.
    let under_a_lease = |script: &str| {
        try_sh(&format!(
            r#"perl -e 'use Fcntl qw(F_SETLEASE F_WRLCK); $SIG{{IO}} = sub {{ die "opened" }};
                open F, "<", "a" and fcntl F, F_SETLEASE, F_WRLCK or die $!; system "{script}"; exit'"#
        ))
    };
    under_a_lease("pkill -CONT -x binauthd; binauth events").succeeds();
    assert_eq!(event_for(&program, "exec")["size"], PROGRAM.saying(B).len());
    (under_a_lease("dd if=a iflag=nonblock").fails()).says("opened");
}

fn is_measured(path: &str) -> bool {
    let log = fs::read_to_string("/sys/kernel/security/ima/ascii_runtime_measurements");
    log.unwrap().contains(path)
}

fn without_the_daemon() -> Afterwards {
    sh("systemctl stop binauthd");
    Afterwards(RESTART)
}

pub(super) fn a_stale_ima_digest_is_never_believed() {
    let script = enter_test_directory() + "/a";
    let content = [SCRIPT.saying(A), b"echo more\n".into()].concat();
    write_executable(&script, &content);
    enroll(&script);
    assert_eq!(try_run(&script).as_deref(), Ok(&*format!("{A}\nmore")));
    assert!(is_measured(&script));

    // Cut and regrown by path, it has other content and its old size, and IMA keeps its digest.
    let _stopped = without_the_daemon();
    let truncate = format!(
        "truncate $ARGV[0], $_ or die for {}, {}",
        content.len() - 10,
        content.len()
    );
    finish(Command::new("perl").args(["-e", &truncate, &script])).succeeds();
    assert_refused(&script);
}

pub(super) fn the_daemon_supplies_what_ima_cannot() {
    let library = LIBRARY.enrolled(enter_test_directory() + "/a.so");
    assert_loads(&library);
    assert!(is_measured(&library));
    patch(&open_for_writing(&library).unwrap(), LIBRARY, B);
    assert_does_not_load(&library);
    patch(&open_for_writing(&library).unwrap(), LIBRARY, A);
    wait_until("the daemon has hashed it", || {
        Mapping::code(&library).is_ok()
    });
    assert_loads(&library);
}
