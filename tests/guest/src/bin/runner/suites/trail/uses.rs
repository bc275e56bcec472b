//! What ran: `events --runs`, `list --unused` and `learn`.

use std::fs;

use super::*;

#[track_caller]
fn events_with(options: &str) -> Vec<Value> {
    try_sh(&format!("binauth events --json {options}"))
        .succeeds()
        .json_lines()
}

pub(super) fn runs_are_logged_apart_from_refusals() {
    let directory = enter_test_directory();
    let a = PROGRAM.enrolled(format!("{directory}/a"));
    let b = PROGRAM.unenrolled(format!("{directory}/b"));
    assert_runs(&a);
    let _settings =
        configured("events.arguments = true\n[profile.watched]\nunits = ['watched']\nlog = 'runs'");
    let watched = |script: &str| {
        fs::write("script", script).unwrap();
        sh(&format!(
            "systemd-run --quiet --wait --unit=watched --uid=user sh {directory}/script"
        ))
    };
    let raised = PROGRAM.enrolled("/srv/raised");
    sh("chmod u+s /srv/raised");
    watched(&format!(
        "{a} one 'two words'; {a}; {b} --password=secret; {raised}; true"
    ));
    assert_eq!(event_for(raised, "exec")["reason"], "gained-privilege");
    assert_eq!(events_with("--runs --path /srv/raised").len(), 0);
    assert_runs(&a);

    let runs = events_with(&format!("--runs --path {directory}"));
    assert_eq!(runs.len(), 2, "{runs:?}");
    let run = &runs[0];
    assert!(
        run["verdict"] == "allowed" && run["path"] == a && run["sha256"] == digest(&a),
        "{run}"
    );
    assert!(
        run["uid"] == USER && run["parent"] == "sh" && run["unit"] == "watched.service",
        "{run}"
    );
    assert_eq!(run["arguments"], serde_json::json!([a, "one", "two words"]));
    let [refusal] = &events_with(&format!("--path {directory}"))[..] else {
        panic!("not one refusal")
    };
    assert_eq!(refusal["arguments"][1], "--password=secret");
    for shown in [
        user_sh("binauth events --json").stdout,
        user_sh("binauth events").stdout,
        daemon_log(),
    ] {
        assert!(shown.contains(&b) && !shown.contains("secret"), "{shown}");
    }
    for (options, count) in [
        (
            format!(
                "--user user --unit watched --reason {} --digest {}",
                refusal["reason"].as_str().unwrap().to_uppercase(),
                digest(&b)
            ),
            1,
        ),
        ("--user root".into(), 0),
        ("--unit ssh".into(), 0),
        ("--reason modified".into(), 0),
        ("--container web".into(), 0),
        (format!("--digest {}", digest(&a)), 0),
    ] {
        assert_eq!(
            events_with(&format!("--path {b} {options}")).len(),
            count,
            "{options}"
        );
    }

    // More starts than their buffer holds, and then a refusal.
    let (stopped, late) = (frozen(), PROGRAM.unenrolled(format!("{directory}/late")));
    watched(&format!(
        "for _ in $(seq 500); do {a} >/dev/null; done; {late} || true"
    ));
    drop(stopped);
    event_for(&late, "exec");
    let (logged, dropped) = (
        events_with(&format!("--runs --path {a}")).len(),
        metric("binauth_runs_dropped_total"),
    );
    assert!(
        dropped > 0.0 && logged + dropped as usize >= 502,
        "{logged} and {dropped}"
    );
}

pub(super) fn what_is_not_used_shows() {
    let directory = enter_test_directory();
    let [run, idle] = ["run", "idle"].map(|name| PROGRAM.enrolled(name));
    sh(
        "cp /usr/bin/sleep sleep; echo 'echo sourced' >script; binauth enroll sleep script; sh script",
    );
    let mut sleeper = std::process::Command::new("./sleep")
        .arg("1000000000")
        .spawn()
        .unwrap();
    assert_runs(run);
    assert_loads(LIBRARY.enrolled("library"));
    let unused = || {
        let records = binauth!("list", "--json", "--unused", "90d", directory)
            .succeeds()
            .json_lines();
        records
            .iter()
            .map(|it| it["path"].as_str().unwrap()[directory.len() + 1..].to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(unused(), [idle]);
    binauth!("list", "--unused", "90d", directory).says("known only since");
    assert_eq!(
        records_under(format!("{directory}/run"))[0]["last_used"],
        sh("date --utc +%F")
    );

    // The verdict on `run` is still cached, and the sleeper passes no hook again.
    let _afterwards = Afterwards("date --set '100 days ago'");
    sh("date --set '100 days'");
    status();
    assert_runs(run);
    assert_eq!(unused(), [idle, "library", "script"]);
    sleeper.kill().and_then(|()| sleeper.wait()).unwrap();
}

pub(super) fn a_service_is_confined_to_what_it_ran() {
    let directory = enter_test_directory();
    let [helper, other] =
        ["helper", "other"].map(|name| PROGRAM.enrolled(format!("{directory}/{name}")));
    write_executable(
        "service",
        format!("#!/bin/sh\nexec $(cat {directory}/next) >{directory}/output\n").as_bytes(),
    );
    fs::write(
        "/run/systemd/system/pupil.service",
        format!("[Unit]\nStartLimitIntervalSec=0\n[Service]\nType=oneshot\nExecStart={directory}/service\n"),
    )
    .unwrap();
    sh("binauth enroll service; systemctl daemon-reload");
    let starts = |program: &str| {
        fs::write("next", program).unwrap();
        try_sh("systemctl start pupil").code == Some(0) && sh("cat output") == A
    };
    binauth!("learn", "pupil")
        .exits(1)
        .says("no service named pupil.service");
    // Its verdict is cached by the time that the service runs it.
    assert_runs(&helper);
    assert!(starts(&helper));
    binauth!("learn", "--dry-run", "pupil")
        .succeeds()
        .says(&helper)
        .says("roles = [\"pupil\"]");
    assert!(records_under(&helper)[0]["scope"].is_null());

    let _afterwards =
        Afterwards("rm /etc/binauth/conf.d/learned-pupil.toml; systemctl reset-failed");
    let programs = &binauth!("learn", "--json", "pupil").succeeds().json()["programs"];
    assert!(
        programs
            .as_array()
            .unwrap()
            .contains(&serde_json::json!({ "path": "/usr/bin/cat" })),
        "{programs}"
    );
    assert!(starts(&helper) && !starts(&other));
    assert_eq!(event_for(&other, "exec")["reason"], "wrong-profile");
    assert_runs(&other);
}
