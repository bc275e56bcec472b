//! The commands and endpoints that report.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::support::*;

pub(super) fn the_host_boots_enforcing_with_no_refusal() {
    assert_healthy();
    assert_eq!(events(), [Value::Null; 0]);
    assert_enforcing();
}

pub(super) fn status_and_doctor_report_a_fit_host() {
    let status = status();
    assert_eq!(
        (&status["hooks_live"], &status["warnings"]),
        (&json!(true), &json!([]))
    );
    for key in ["/serial", "/records", "/cache/hits", "/cache/entries"] {
        assert!(
            status.pointer(key).and_then(Value::as_u64) > Some(0),
            "{key} in {status}"
        );
    }
    assert!(status["cache"]["misses"].is_u64());
    assert_eq!(status["records"].as_f64(), Some(metric("binauth_records")));
    assert_eq!(
        status["serial"].as_f64(),
        Some(metric("binauth_policy_serial"))
    );
    for gauge in [
        "binauth_enforcing",
        "binauth_hooks_live",
        r#"binauth_mode{mode="enforce"}"#,
    ] {
        assert_eq!(metric(gauge), 1.0, "{gauge}");
    }
    binauth!("status").succeeds().says("enforc");
    assert!(
        !binauth!("doctor", "--json")
            .succeeds()
            .json_lines()
            .is_empty()
    );
}

pub(super) fn list_shows_what_init_enrolled() {
    let records = records_under("/");
    assert_eq!(status()["records"], records.len());
    let ls = records
        .iter()
        .find(|record| record["path"] == "/usr/bin/ls")
        .unwrap();
    assert_eq!(ls["sha256"], digest("/usr/bin/ls"));
    assert_eq!(ls["size"], fs::metadata("/usr/bin/ls").unwrap().len());
    assert_eq!(ls["source"], "dpkg");
    assert!(
        ls["id"]
            .as_str()
            .unwrap()
            .starts_with("pkg:deb/debian/coreutils@")
    );
    assert!(!records.iter().any(|record| record["path"] == "/etc/passwd"));
}

fn paths_in(finished: &Finished) -> Vec<String> {
    let path = |line: &Value| Some(line["path"].as_str()?.to_owned());
    finished.json_lines().iter().filter_map(path).collect()
}

pub(super) fn verify_finds_modified_and_missing_files() {
    let directory = enter_test_directory();
    many_scripts(".", 3);
    enroll(".");
    binauth!("verify", directory).succeeds();
    SCRIPT.unenrolled("1");
    fs::remove_file("2").unwrap();
    binauth!("verify", "0").succeeds();
    let findings = binauth!("verify", "--json", directory)
        .exits(1)
        .json_lines();
    assert_eq!(findings.len(), 3);
    for (name, reason) in ["enrolled", "modified", "missing"].into_iter().enumerate() {
        assert_eq!(findings[name]["path"], format!("{directory}/{name}"));
        assert_eq!(findings[name]["reason"], reason);
    }
}

pub(super) fn scan_finds_what_would_be_refused() {
    let directory = enter_test_directory();
    PROGRAM.enrolled("a");
    fs::write("data", "no code").unwrap();
    binauth!("scan", directory).succeeds();
    LIBRARY.unenrolled("b.so");
    let found = paths_in(binauth!("scan", "--json", directory).exits(1));
    assert_eq!(found, [format!("{directory}/b.so")]);
}

pub(super) fn explain_follows_interpreters_and_libraries() {
    let directory = enter_test_directory();
    assert_eq!(explained(PROGRAM.enrolled("a")), "enrolled");
    write_executable("unknown", &PROGRAM.saying("other"));
    assert_eq!(explained("unknown"), "not-enrolled");
    binauth!("explain", "unknown")
        .exits(1)
        .says(&format!("binauth enroll {directory}/unknown"));
    binauth!("explain", "absent").exits(3).says("absent");

    write_executable("script", format!("#!{directory}/unknown\n").as_bytes());
    enroll("script");
    binauth!("explain", "script")
        .exits(1)
        .says(&format!("{directory}/unknown"));

    // Only curl needs this library.
    let library = sh(&format!("realpath {LIBRARIES}/libcurl.so.4"));
    binauth!("explain", "/usr/bin/curl").succeeds();
    binauth!("revoke", library).succeeds();
    let _restore = Afterwards("binauth undo");
    binauth!("explain", "/usr/bin/curl")
        .exits(1)
        .says("libcurl");
    try_sh("curl --version").fails().says("libcurl");
}

pub(super) fn a_refusal_is_an_event_and_a_journal_line() {
    let b = format!("{}/b", enter_test_directory());
    write_executable(&b, &PROGRAM.saying("other"));
    let pid = try_sh("echo $$; exec ./b")
        .exits(126)
        .stdout
        .trim()
        .to_owned();

    let event = event_for(&b, "exec");
    let expected = json!({
        "verdict": "denied", "reason": "not-enrolled", "pid": pid.parse::<u32>().unwrap(), "uid": 0,
        "exe": "/usr/bin/dash", "profile": "host", "count": 1, "unit": "job.service",
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&event[key], value, "{key} in {event}");
    }
    sh(&format!("date --date={}", event["time"]));
    let line = format!(
        "denied exec of {b} (not-enrolled): pid {pid} uid 0 exe /usr/bin/dash unit job.service"
    );
    wait_until("the journal has the line", || {
        daemon_log().lines().any(|logged| logged == line)
    });

    (0..20).for_each(|_| assert_refused(&b));
    let counts = || -> Vec<u64> {
        let about_b = events().into_iter().filter(|event| event["path"] == b);
        about_b
            .map(|event| event["count"].as_u64().unwrap())
            .collect()
    };
    wait_until("every repeat is counted", || {
        counts().iter().sum::<u64>() == 21
    });
    assert!(counts().len() < 21);
    sh(RESTART);
    assert_eq!(counts().iter().sum::<u64>(), 21);
    assert!(paths_in(binauth!("events", "--json", "--since", "1h").succeeds()).contains(&b));
    assert_eq!(
        binauth!("events", "--json", "--since", "2999-01-01T00:00:00Z")
            .succeeds()
            .stdout,
        ""
    );
}

pub(super) fn events_can_be_followed() {
    let directory = enter_test_directory();
    assert_refused(PROGRAM.unenrolled("earlier"));
    let mut follower = Command::new("timeout")
        .args(["180", "binauth", "events", "--json", "--follow"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut events = (BufReader::new(follower.stdout.take().unwrap()).lines())
        .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let mut shows = |name| events.any(|event| event["path"] == format!("{directory}/{name}"));
    let showed_earlier = shows("earlier");
    assert_refused(PROGRAM.unenrolled("later"));
    let showed_later = shows("later");
    sh(&format!("kill {}", follower.id()));
    follower.wait().unwrap();
    assert!(showed_earlier && showed_later);
}
