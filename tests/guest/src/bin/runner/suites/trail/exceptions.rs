//! `enroll --for`.

use std::time::{Duration, Instant};

use super::*;

pub(super) fn the_hooks_end_an_exception_without_the_daemon() {
    let directory = enter_test_directory();
    loader();
    write_executable("a", &PROGRAM.saying(A));
    write_executable("library", &LIBRARY.saying(A));
    PROGRAM.enrolled("lasting");
    assert_refused("a");
    let start = Instant::now();
    binauth!("enroll", "--for", "20s", "a", "library", "lasting")
        .succeeds()
        .says("until");
    assert_eq!(
        try_sh("binauth list --temporary --json").json_lines().len(),
        3
    );
    binauth!("status").says("Temporary:  3 records");
    binauth!("export", "--format", "sha256sum")
        .exits(1)
        .says("it is temporary");

    // Each run would leave a cached verdict, and nothing else clears those meanwhile.
    let stopped = frozen();
    assert_runs("a");
    assert_loads("library");
    wait_until("the exception has ended", || try_run("a").is_err());
    assert!(start.elapsed() > Duration::from_secs(19));
    assert_refused("a");
    assert_does_not_load("library");
    assert_runs("lasting");
    drop(stopped);

    wait_until("the records are gone", || status()["temporary"] == 0);
    assert_eq!(records_under(&directory).len(), 1);
    assert!(last_change()["by"] == "timer" && last_change()["removed"] == 3);
    assert_ne!(
        event_for(&format!("{directory}/a"), "exec")["reason"],
        "modified"
    );
}

pub(super) fn grant_two_and_cut_the_power() {
    for (path, time) in [("/srv/for-a-day", "1d"), ("/srv/for-a-moment", "8s")] {
        write_executable(path, &PROGRAM.saying(A));
        sh(&format!(
            "sync; binauth enroll --comment {time} --for {time} {path}"
        ));
        assert_runs(path);
    }
    crate::cut_power();
}

pub(super) fn deadlines_and_the_history_outlast_a_power_cut() {
    let stopped = frozen();
    assert_runs("/srv/for-a-day");
    wait_until("the short one has ended", || {
        try_run("/srv/for-a-moment").is_err()
    });
    drop(stopped);
    assert_eq!(history("/srv/for-a-moment")[0]["comment"], "8s");
    assert_eq!(
        history("").len() as u64,
        status()["serial"].as_u64().unwrap() + 1 - history("")[0]["serial"].as_u64().unwrap()
    );
    sh("date --set tomorrow");
    wait_until("the long one has ended", || status()["temporary"] == 0);
    assert_refused("/srv/for-a-day");
}
