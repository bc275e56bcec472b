//! The control socket, and callers other than root.

use std::{
    io::{Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    time::Duration,
};

use serde_json::Value;

use crate::support::*;

const SOCKET: &str = "/run/binauth/control.sock";

pub(super) fn a_user_may_look_but_not_change() {
    let directory = enter_test_directory();
    PROGRAM.enrolled("a");
    PROGRAM.unenrolled("b");
    PROGRAM.enrolled("private");
    sh("chmod 700 private");
    let as_user = |command: &str| user_sh(&format!("cd {directory}; binauth {command}"));
    let serial = status()["serial"].clone();

    assert_eq!(
        as_user("status --json").succeeds().json()["enforcing"],
        true
    );
    as_user("explain a").succeeds();
    as_user("explain b").exits(1);
    as_user("explain private").exits(3).says("denied");
    // A ban is sent with no request before it, so it is the change itself that is refused.
    let ban = format!("revoke --digest {}", digest("a"));
    for command in [
        "enroll b",
        "revoke a",
        &ban,
        "mode audit",
        "undo",
        "rekey",
        "reload",
        "seal",
        "unseal --for 1m",
        "init",
        "backup /tmp/policy",
    ] {
        as_user(command).exits(3).says("only root");
    }
    for secret in ["/etc/binauth/key/host.key", "/var/lib/binauth/events.jsonl"] {
        user_sh(&format!("cat {secret}"))
            .fails()
            .says("Permission denied");
    }
    assert_eq!(status()["serial"], serial);
    assert_runs("a");
    assert_refused("b");
}

pub(super) fn a_user_sees_only_their_own_events() {
    let directory = enter_test_directory();
    let theirs = PROGRAM.unenrolled(format!("{directory}/theirs"));
    let roots = PROGRAM.unenrolled(format!("{directory}/roots"));
    user_sh(&theirs).exits(126);
    assert_refused(&roots);
    event_for(&theirs, "exec");
    event_for(&roots, "exec");

    let seen = user_sh("binauth events --json").succeeds().json_lines();
    assert!(seen.iter().any(|event| event["path"] == theirs));
    assert!(seen.iter().all(|event| event["uid"] == USER));
}

/// The daemon's answer, which may come before it has read everything.
fn send(message: &[u8]) -> String {
    let mut socket = UnixStream::connect(SOCKET).unwrap();
    socket
        .set_read_timeout(Some(Duration::from_secs(180)))
        .unwrap();
    let _ = socket.write_all(message);
    let _ = socket.shutdown(Shutdown::Write);
    let mut answer = String::new();
    let _ = socket.read_to_string(&mut answer);
    answer
}

pub(super) fn malformed_messages_change_nothing() {
    let process = || sh("systemctl show --property=MainPID binauthd");
    let (daemon, serial) = (process(), status()["serial"].clone());
    // A caller that never speaks holds up nobody.
    let _silent = UnixStream::connect(SOCKET).unwrap();
    let nested = "[".repeat(100_000) + "\n";
    for message in [
        &b"nonsense\n"[..],
        b"{}\n",
        b"\xff\0\n",
        b"{\"cut",
        b"\"no-such-request\"\n",
        nested.as_bytes(),
    ] {
        let answer = send(message);
        let answer: Value = serde_json::from_str(answer.lines().next().unwrap_or("null")).unwrap();
        assert!(
            answer["failed"].is_string(),
            "{:.20}: {answer}",
            String::from_utf8_lossy(message)
        );
    }
    send(b"");
    assert_eq!((process(), &status()["serial"]), (daemon, &serial));
    assert_enforcing();
}
