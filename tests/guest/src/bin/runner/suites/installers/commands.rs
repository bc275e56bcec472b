//! `binauth install`.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

use super::{enter_with_payload, states};
use crate::support::*;

#[track_caller]
fn install(script: &str) -> Finished {
    finish(Command::new("binauth").args(["install", "--", "sh", "-ec", script]))
}

/// An installer that has run its first script, and waits to run the second.
pub(super) struct Paused(Child);

impl Paused {
    pub(super) fn after(first: &str, second: &str) -> Self {
        let script = format!("{first}; echo paused; read -r _; {second}");
        let mut child = Command::new("binauth")
            .args(["install", "--", "sh", "-ec", &script])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "paused"), "{first}");
        Self(child)
    }

    fn resume(mut self) -> (Option<i32>, String) {
        writeln!(self.0.stdin.as_mut().unwrap()).unwrap();
        self.end()
    }

    /// The exit code, and all that was printed.
    fn end(mut self) -> (Option<i32>, String) {
        let mut text = String::new();
        self.0
            .stdout
            .take()
            .unwrap()
            .read_to_string(&mut text)
            .unwrap();
        self.0
            .stderr
            .take()
            .unwrap()
            .read_to_string(&mut text)
            .unwrap();
        (self.0.wait().unwrap().code(), text)
    }
}

pub(super) fn it_runs_what_it_writes_and_that_is_enrolled() {
    let directory = enter_with_payload();
    let script = "#!/bin/sh -e
        cp payload/b /tmp/helper; /tmp/helper; rm /tmp/helper
        mkdir -p staging/bin; cp payload/a staging/bin/app; cp payload/liba staging/libapp.so
        ln staging/bin/app staging/bin/twin; echo text >staging/README; mv staging app
        # An orphan is still its descendant.
        (sh -c 'sleep 0.2; app/bin/app' &) | grep alpha";
    write_executable("setup.sh", script.as_bytes());
    try_sh("./setup.sh").exits(126);
    let before = status()["serial"].as_u64().unwrap();

    try_sh("binauth install --id pkg:generic/acme/app@1 --role web -- ./setup.sh")
        .succeeds()
        .says(B)
        .says("pkg:generic/acme/app@1: 3 files")
        .says(&format!("{directory}/app/bin/twin"));

    assert_eq!(status()["serial"], before + 1);
    assert_runs("app/bin/app");
    assert_runs("app/bin/twin");
    assert_loads("app/libapp.so");
    assert_refused("payload/a");
    try_sh("./setup.sh").exits(126);
    let records = records_under(&directory);
    assert_eq!(records.len(), 3, "{records:?}");
    assert_eq!(records[0]["source"], "installer");
    assert_eq!(records[0]["attributes"]["installer"], "setup.sh");
    assert_eq!(records[0]["scope"]["roles"][0], "web");
}

pub(super) fn it_gains_nothing_else() {
    enter_with_payload();
    write_executable("payload/banned", &PROGRAM.saying("delta"));
    let banned = digest("payload/banned");
    sh(&format!(
        "binauth revoke --digest {banned}; mkdir app; cp payload/a app/early"
    ));
    let held = open_for_writing("app/early").unwrap();
    let paused = Paused::after(
        "cd app; for name in own changed truncated early; do cp ../payload/a $name; done
         ./own; ./changed; cp ../payload/banned .",
        "./own; touch dropped; chmod +x dropped; mv moved renamed
         for name in changed truncated early dropped renamed banned; do
             ./$name 2>/dev/null || echo refused $name
         done",
    );
    assert_refused("app/own");
    patch(&open_for_writing("app/changed").unwrap(), PROGRAM, B);
    patch(&held, PROGRAM, B);
    drop(held);
    sh("truncate -s +1 app/truncated; cp payload/a app/dropped; cp payload/a app/moved");

    let (code, text) = paused.resume();

    assert_eq!(code, Some(0), "{text}");
    for name in [
        "changed",
        "truncated",
        "early",
        "dropped",
        "renamed",
        "banned",
    ] {
        assert!(text.contains(&format!("refused {name}")), "{text}");
        assert_refused(format!("app/{name}"));
    }
    assert!(
        text.contains("changed is not enrolled: another process changed it"),
        "{text}"
    );
    assert_runs("app/own");
    assert_eq!(records_under("app").len(), 1);
    sh(&format!("binauth revoke --undo --digest {banned}"));
}

pub(super) fn a_failure_or_an_interruption_enrols_nothing() {
    let directory = enter_with_payload();
    let before = status()["serial"].clone();
    install("cp payload/a failed; ./failed; exit 7")
        .exits(7)
        .says(&format!("binauth enroll {directory}/failed"));
    try_sh("binauth install -- no-such-program").exits(127);
    user_sh("binauth install -- true").fails().says("only root");

    let paused = Paused::after("trap 'exit 0' TERM; cp payload/a interrupted", "");
    kill_process(Pid::from_child(&paused.0), Signal::TERM).unwrap();
    let (code, text) = paused.end();
    assert_eq!(code, Some(143), "{text}");
    assert!(text.contains("nothing was enrolled"), "{text}");

    let mut paused = Paused::after("cp payload/a orphaned", "./orphaned || echo refused");
    paused.0.kill().unwrap();
    let stat = format!("/proc/{}/stat", paused.0.id());
    wait_until("it is dead", || {
        fs::read_to_string(&stat).unwrap().contains(") Z")
    });
    assert!(paused.resume().1.contains("refused"));

    assert_eq!(status()["serial"], before);
    assert_refused("failed");
    install("./failed").exits(126);
    sh("binauth enroll failed");
    assert_runs("failed");
}

pub(super) fn an_upgrade_retires_the_version_that_still_runs() {
    enter_with_payload();
    install(
        "mkdir app; cp /bin/dash app/shell; cp payload/a app/main; cp payload/a app/dropped
             cp payload/a app/same; echo 'echo one' >app/env.sh",
    )
    .succeeds();
    let mut old = Command::new("app/shell")
        .args(["-c", "read -r _; exec /proc/self/exe -c 'exit 5'"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();

    install(
        "install /bin/bash app/shell; cp payload/b app/main; rm app/dropped; cp payload/a app/same
             echo 'echo two' >>app/env.sh",
    )
    .succeeds();

    assert_eq!(try_run("app/main").unwrap(), B);
    assert_eq!(
        sh("bash app/env.sh").split_whitespace().collect::<Vec<_>>(),
        ["one", "two"]
    );
    assert_eq!(states("app/main"), ["current", "retired"]);
    assert_eq!(states("app/dropped"), ["retired"]);
    assert_eq!(states("app/same"), ["current"]);
    drop(old.stdin.take());
    assert_eq!(old.wait().unwrap().code(), Some(5));
    sh("cp payload/a app/main; cp payload/a app/dropped");
    assert_refused("app/main");
    assert_refused("app/dropped");
    sh("binauth undo");
    assert_runs("app/main");
}

pub(super) fn the_services_that_it_starts_work() {
    let directory = enter_with_payload();
    let start = format!("systemd-run --quiet --wait --pipe sh -c {directory}/app </dev/null");
    let paused = Paused::after("cp payload/a app", &format!("{start}; exit 9"));
    // Until the installer has called systemd, no service is its own.
    try_sh(&start).exits(126);
    let (code, text) = paused.resume();
    assert!(code == Some(9) && text.contains(A), "{text}");
    try_sh(&start).exits(126);

    let paused = Paused::after(&format!("cp payload/a app; {start}"), "");
    assert_refused("app");
    assert_eq!(
        sh("(sh -c 'sleep 0.2; ./app 2>/dev/null || echo refused' &) | cat").trim(),
        "refused"
    );
    assert_eq!(paused.resume().0, Some(0));
    assert_runs("app");
}

pub(super) fn explain_points_to_it() {
    enter_with_payload();
    try_sh("cp payload/a helper; ./helper").exits(126);
    try_sh("binauth explain helper")
        .exits(1)
        .says("binauth install -- ");
    try_sh("rm helper; binauth explain helper")
        .fails()
        .says("binauth install -- ");
}

pub(super) fn it_outlasts_a_restart_and_more_traces_than_fit() {
    enter_with_payload();
    install(&format!(
        "cp payload/a before; {RESTART}; ./before; cp payload/a after"
    ))
    .succeeds();
    assert_runs("before");
    assert_runs("after");

    let paused = Paused::after(
        "systemctl kill --signal STOP binauthd; mkdir many
         i=0; while [ $((i += 1)) -le 6000 ]; do : >many/$i; done; cp payload/a last",
        "",
    );
    sh("systemctl kill --signal CONT binauthd");
    assert_eq!(paused.resume().0, Some(0));
    assert_runs("last");
    assert_refused("payload/a");
}
