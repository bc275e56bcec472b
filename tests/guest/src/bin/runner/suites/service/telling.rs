//! What is wrong is said, and truly.

use crate::support::*;

pub(super) fn status_names_a_modified_file_that_never_ran() {
    let directory = enter_test_directory();
    let warnings = || status()["warnings"].to_string();
    PROGRAM.enrolled("a");
    sh("cp a original");
    assert!(!warnings().contains(&directory));
    patch(&open_for_writing("a").unwrap(), PROGRAM, B);
    assert!(
        warnings().contains(&format!("{directory}/a")),
        "{}",
        warnings()
    );
    let for_users = user_sh("binauth status");
    assert!(
        !for_users
            .succeeds()
            .says("changed since enrolment")
            .stdout
            .contains(&directory)
    );
    sh("cat original >a");
    assert!(!warnings().contains(&directory));
}

pub(super) fn a_refused_library_is_blamed_first() {
    let library = sh("realpath /usr/lib/*/systemd/libsystemd-shared-*.so");
    binauth!("revoke", "--force", &library).succeeds();
    let mend = Afterwards("binauth undo");
    binauth!("status").says("needed to log in").says(&library);
    let doctor = binauth!("doctor");
    let report = &doctor.exits(1).stdout;
    assert!(
        report.starts_with("FAIL  the policy refuses 1 file"),
        "{report}"
    );
    assert!(!report.contains("does not start at boot"), "{report}");
    drop(mend);
    assert!(!status()["warnings"].to_string().contains("log in"));
}

pub(super) fn a_frozen_daemon_is_named_at_once() {
    sh("kill -STOP $(systemctl show --value --property MainPID binauthd)");
    let thaw = Afterwards("kill -CONT $(systemctl show --value --property MainPID binauthd)");
    try_sh("timeout 10 binauth status")
        .exits(124)
        .says("waiting for binauthd");
    drop(thaw);
    assert_eq!(binauth!("status").succeeds().stderr, "");
}

pub(super) fn one_users_flood_keeps_nobody_else_out_of_the_journal() {
    const FLOOD: usize = 200;
    let directory = enter_test_directory();
    many_scripts("flood", FLOOD);
    many_scripts("other", 10);
    user_sh(&format!(
        "for file in {directory}/flood/*; do $file || true; done 2>/dev/null"
    ))
    .succeeds();
    (0..10).for_each(|number| assert_refused(format!("other/{number}")));
    let count = |log: &str, name| log.matches(&format!("exec of {directory}/{name}/")).count();
    let unlogged = |log: &str| -> usize {
        let since = &log[log.find(&directory).unwrap_or(log.len())..];
        let notices = since
            .lines()
            .filter_map(|line| line.split_once(" more event"));
        notices
            .map(|(start, _)| start.rsplit(' ').next().unwrap().parse::<usize>().unwrap())
            .sum()
    };
    wait_until("every refusal is logged or counted", || {
        let log = daemon_log();
        count(&log, "other") == 10 && count(&log, "flood") + unlogged(&log) == FLOOD
    });
    assert!(count(&daemon_log(), "flood") < FLOOD);
}
