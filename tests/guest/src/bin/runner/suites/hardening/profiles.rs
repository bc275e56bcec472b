//! Records for users, groups, profiles and roles, and the profiles of units and of `binauth run`.

use std::os::unix::process::CommandExt;

use rustix::io::Errno;
use serde_json::json;

use crate::support::*;

fn run_as_user(path: &str) -> Result<String, Errno> {
    word_of(as_user(path).output())
}

pub(super) fn a_record_can_be_for_users_and_groups() {
    let directory = enter_test_directory();
    let [mine, ours] = ["mine", "ours"].map(|name| format!("{directory}/{name}"));
    write_executable(&mine, &PROGRAM.saying(A));
    write_executable(&ours, &PROGRAM.saying(A));
    binauth!("enroll", "--user", "user", mine).succeeds();
    binauth!("enroll", "--group", "staff", ours).succeeds();

    // Twice, since the user's verdict is cached by then.
    for _ in 0..2 {
        assert_eq!(run_as_user(&mine).as_deref(), Ok(A));
        assert_refused(&mine);
    }
    assert_eq!(event_for(&mine, "exec")["reason"], "wrong-user");
    assert_eq!(explained(&mine), "wrong-user");
    binauth!("explain", "--user", "user", mine).succeeds();

    assert_eq!(
        sh(&format!(
            "setpriv --reuid=1000 --regid=1000 --groups=3,staff {ours}"
        )),
        A
    );
    assert_eq!(word_of(as_user(&ours).gid(50).output()).as_deref(), Ok(A));
    assert_eq!(run_as_user(&ours), Err(Errno::PERM));
    binauth!("verify", directory).succeeds();
    binauth!("enroll", mine).succeeds().says("--user 1000");
    assert_runs(&mine);
    binauth!("enroll", "--user", "user", "/usr/bin/bash")
        .exits(1)
        .says("lock you out");
}

/// Runs a command as a new service, and gives how it ended.
fn in_unit(unit: &str, command: &str) -> Finished {
    try_sh(&format!(
        "systemd-run --quiet --collect --wait --pipe --unit={unit} {command}"
    ))
}

pub(super) fn a_unit_has_its_profile_and_mode_from_the_start() {
    let directory = enter_test_directory();
    let [web, only, a, b] = ["web", "only", "a", "b"].map(|name| format!("{directory}/{name}"));
    let _configured = configured(
        "[profile.web]\nunits = ['web@.service']\nroles = ['web']\n[profile.lab]\nunits = ['lab']\nmode = 'audit'",
    );
    for (path, option, value) in [(&web, "--role", "web"), (&only, "--profile", "lab")] {
        write_executable(path, &PROGRAM.saying(A));
        binauth!("enroll", option, value, path).succeeds();
    }
    assert_runs(PROGRAM.enrolled(&a));
    assert_refused(PROGRAM.unenrolled(&b));

    // With no daemon to help, and after the host's verdict was cached.
    sh("systemctl kill --signal=STOP binauthd");
    let (with_role, without) = (in_unit("web@1", &web), in_unit("web@2", &a));
    sh("systemctl kill --signal=CONT binauthd");
    with_role.succeeds().says(A);
    without.fails();
    let event = event_for(&a, "exec");
    assert_eq!(
        [&event["reason"], &event["profile"], &event["unit"]],
        ["wrong-profile", "web", "web@2.service"]
    );
    binauth!("explain", "--profile", "web", a)
        .exits(1)
        .says("--role");
    binauth!("explain", "--profile", "web", web).succeeds();

    in_unit("lab", &format!("sh -c '{only} && {b}'"))
        .succeeds()
        .says(B);
    assert_eq!(event_for(&b, "exec")["verdict"], "would-deny");
    assert_refused(&only);
    assert_refused(&b);
    assert!(metric(r#"binauth_profile_refusals_total{profile="web",verdict="denied"}"#) >= 1.0);
    assert_eq!(
        metric(r#"binauth_profile_mode{profile="lab",mode="audit"}"#),
        1.0
    );

    std::fs::write(
        "/etc/binauth/conf.d/test.toml",
        "[profile.ssh]\nunits = ['ssh']\nroles = ['none']",
    )
    .unwrap();
    binauth!("reload").exits(1).says("lock you out");
}

pub(super) fn a_unit_that_binds_nothing_is_named() {
    let b = PROGRAM.unenrolled(format!("{}/b", enter_test_directory()));
    let lab = |units: &str| format!("[profile.lab]\nunits = [{units}]\nmode = 'audit'");
    let complaints = || {
        let mut checks = binauth!("doctor", "--json").json_lines();
        checks.retain(|check| check["check"] == "profiles" && check["ok"] == false);
        checks
            .iter()
            .map(|check| check["detail"].to_string())
            .collect::<Vec<_>>()
    };
    let settings = configured(&lab("'ssh', 'getty@.service', 'a.slice', 'a-*.scope'"));
    assert_eq!(complaints(), [""; 0]);

    let _settings = settings.changed_to(&lab("'sshd', 'autovt@', 'io'"));
    let causes = [
        "alias of ssh.service",
        "alias of getty@.service",
        "no such unit",
    ];
    let found = complaints();
    assert_eq!(found.len(), causes.len(), "{found:?}");
    for (complaint, cause) in found.iter().zip(causes) {
        assert!(complaint.contains(cause), "{complaint}");
        binauth!("reload").succeeds().says(cause);
    }
    // systemd calls its cgroup `_io.service`.
    in_unit("io", &b).succeeds().says(B);
    in_unit("other", &b).fails();

    std::fs::write("/etc/binauth/conf.d/test.toml", lab("'io', 'a.timer'")).unwrap();
    binauth!("reload").exits(1).says("has no processes");
    sh(RESTART);
    assert!(complaints()[0].contains("has no processes"));
    in_unit("io", &b).succeeds().says(B);
}

pub(super) fn a_user_cannot_name_a_cgroup_into_a_profile() {
    let b = PROGRAM.unenrolled(format!("{}/b", enter_test_directory()));
    let _configured = configured("[profile.lab]\nunits = ['lab']\nmode = 'audit'");
    let _clean = Afterwards("find /sys/fs/cgroup/own -depth -type d -delete");
    sh(
        "mkdir -p /sys/fs/cgroup/own/start /sys/fs/cgroup/own/roots/lab.service; cd /sys/fs/cgroup/own; chown user . cgroup.procs",
    );
    let from = |cgroup: &str, script: &str| {
        try_sh(&format!(
            "cd /sys/fs/cgroup/own; echo $$ >{cgroup}/cgroup.procs
            exec setpriv --reuid=1000 --regid=1000 --clear-groups sh -ec '{script}'"
        ))
    };
    from("roots/lab.service", &b).succeeds().says(B);
    for name in ["lab.service", "binauth-run-lab"] {
        let script =
            format!("mkdir {name}; echo $$ >{name}/cgroup.procs; echo moved; unshare -rC {b}");
        from("start", &script).exits(126).says("moved");
    }
}

pub(super) fn a_workspace_is_for_those_whom_the_profile_names() {
    let directory = enter_test_directory();
    let shipped = std::fs::read_to_string("/usr/share/binauth/profiles/developer.toml").unwrap();
    let _configured = configured(&format!("{shipped}\n[profile.other]\nusers = ['user']"));
    let inside = PROGRAM.unenrolled("/home/user/project/b");
    let outside = PROGRAM.unenrolled(format!("{directory}/b"));
    let copy = format!("{directory}/copy");
    sh(&format!("cp /usr/bin/true {copy}; groupadd developer"));
    let run = |groups: &str, command: &str| {
        try_sh(&format!(
            "setpriv --reuid=1000 --regid=1000 --groups={groups} binauth run --profile {command}"
        ))
    };

    run("user", &format!("developer -- {inside}"))
        .exits(1)
        .says("names neither you");
    run(
        "developer",
        &format!("developer -- sh -c '{inside} && {inside} && {copy}'"),
    )
    .succeeds()
    .says(B);
    run("developer", &format!("developer -- {outside}"))
        .exits(1)
        .says("was refused");
    run(
        "developer",
        &format!("other -- binauth run --profile developer {inside}"),
    )
    .exits(1)
    .says("cannot change");
    assert_eq!(run_as_user(inside), Err(Errno::PERM));
    assert_refused(&copy);

    // It is the user's home, and not root's.
    binauth!("explain", "--profile", "developer", inside).exits(1);
    let explain = format!("binauth explain --json --user user --profile developer {inside}");
    let answer = try_sh(&explain).succeeds().json();
    assert_eq!(
        (&answer["verdict"], &answer["profile"]),
        (&json!("allowed"), &json!("developer"))
    );
    binauth!("check", inside).exits(1);
    run("developer", &format!("developer binauth check {inside}")).succeeds();
}
