//! podman's pods, its builds and its users.

use super::{
    containers::{REFUSED, Shell, assert_no_drift},
    images::{IMAGE, PODMAN_RUN, variant},
};
use crate::support::*;

pub(super) fn a_pod_needs_no_record_of_its_pause_image() {
    let _removed = Afterwards("podman pod rm --force --time 0 shop");
    let earlier = events().len();
    sh("podman pod create --network=none --name shop; podman pod start shop");
    assert_eq!(sh(&format!("podman run --rm --pod shop {IMAGE} a")), A);
    assert_eq!(events().len(), earlier);
    try_sh("podman run --rm --pod shop sample sh -c 'tail -c +2 /b.data >/bin/a; a'").says(REFUSED);
}

pub(super) fn drift_mode_holds_in_a_moved_store() {
    let _configured = configured("profile.container.images = 'any'");
    let podman = "podman --root /srv/moved --runroot /run/moved";
    sh(&format!("{podman} load --quiet --input /srv/image.tar"));
    assert_no_drift(&format!(
        "{podman} run --rm --network=none --interactive --name moved {IMAGE} sh"
    ));
    assert_eq!(event_for("/tmp/b", "exec")["container"], "moved");
}

/// A shell with job control would put it aside, and runuser would stop too.
pub(super) fn a_process_that_runs_a_copy_is_never_stopped() {
    let _configured = configured("profile.container.images = 'any'");
    let script =
        "set -m; tail -c +2 /b.data >/tmp/b; chmod +x /tmp/b /bin/a; /tmp/b; echo status $?; a";
    for options in ["--tty", ""] {
        try_sh(&format!("{PODMAN_RUN} {options} {IMAGE} sh -c '{script}'"))
            .succeeds()
            .says("status 126")
            .says(A);
    }
}

pub(super) fn drift_mode_takes_no_overlaid_volume_for_an_image() {
    let _configured = configured("profile.container.images = 'any'");
    write_executable(
        "/srv/overlaid/dropped",
        &[PROGRAM.saying(B), vec![0]].concat(),
    );
    let run = format!(
        "{PODMAN_RUN} --volume /srv/overlaid:/data:O --volume /usr/bin/busybox:/busybox {IMAGE}"
    );
    for command in [
        "sh -c '/bin/a; /data/dropped'",
        "sh -c '/bin/a; /busybox chroot /data /dropped'",
    ] {
        try_sh(&format!("{run} {command}")).exits(126).says(A);
    }
}

pub(super) fn any_user_runs_rootless_containers_with_one_setting() {
    variant("theirs", "touch theirs");
    sh("chmod a+r /srv/image.tar /srv/theirs.tar; install -d -o user -m 700 /run/rootless");
    let podman = "systemd-run --quiet --wait --pipe --uid=user --slice=user-1000.slice \
        --setenv=XDG_RUNTIME_DIR=/run/rootless podman --cgroup-manager=cgroupfs";
    let run = format!("{podman} run --rm --network=none --cgroups=disabled");
    sh(&format!(
        "for name in image theirs; do {podman} load --quiet --input /srv/$name.tar; done"
    ));
    try_sh(&format!("{run} {IMAGE} a")).fails();
    assert_eq!(
        event_for("/bin/a", "exec")["reason"],
        "untrusted-filesystem"
    );

    // Drift mode is for root's images alone.
    let _configured =
        configured("profile.container.rootless = true\nprofile.container.images = 'any'");
    let mut shell = Shell::start(&format!("{run} --interactive {IMAGE} sh"));
    shell.assert_says("tail -c +2 /b.data >/bin/changed; changed", REFUSED);
    try_sh(&format!("{run} theirs a")).fails();
    let advice = event_for("/bin/a", "exec")["advice"].to_string();
    assert!(
        advice.contains("podman save localhost/theirs:latest | sudo"),
        "{advice}"
    );
    user_sh("cp /srv/tree/bin/a /tmp/users; /tmp/users").exits(126);
}

/// `command` builds the image `built` from the directory /srv/context.
pub(super) fn assert_builds(command: &str, run: &str) {
    sh(&format!(
        "mkdir -p /srv/context; cd /srv/context
        printf 'FROM {IMAGE}\\nRUN tail -c +2 /b.data >/bin/b && chmod +x /bin/b && b\\n' >Dockerfile"
    ));
    try_sh(command).fails();
    let _configured = configured(&sh("cat /usr/share/binauth/profiles/container-build.toml"));
    let earlier = events().len();
    try_sh(command).succeeds().says(B);
    assert_eq!(events()[earlier..], [serde_json::Value::Null; 0]);
    try_sh(&format!("{run} built b")).fails();
    try_sh(&format!(
        "{run} {IMAGE} sh -c 'tail -c +2 /b.data >/bin/a; a'"
    ))
    .says(REFUSED);
}

pub(super) fn buildah_builds_under_the_shipped_profile() {
    assert_builds(
        "buildah build --network=host --tag built /srv/context",
        PODMAN_RUN,
    );
    try_sh("podman --runtime=runc build --no-cache --network=host /srv/context").fails();
    let _configured = configured(&sh("cat /usr/share/binauth/profiles/container-build.toml"));
    for options in ["--runtime=runc", "--cgroup-manager=cgroupfs"] {
        try_sh(&format!(
            "podman {options} build --no-cache --network=host /srv/context"
        ))
        .succeeds()
        .says(B);
    }
}

pub(super) fn busybox_is_an_interpreter_only_as_a_shell() {
    variant(
        "busy",
        "cp /usr/bin/busybox bin; ln -sf busybox bin/sh; ln -s busybox bin/cat",
    );
    sh("podman load --quiet --input /srv/busy.tar; binauth image enroll /srv/busy.tar");
    let start = || Shell::start(&format!("{PODMAN_RUN} --interactive busy sh"));
    let mut shell = start();
    shell.assert_says("sh /bin/script", A);
    shell.assert_says("echo echo changed >>/bin/script; sh /bin/script", REFUSED);
    shell.assert_says("cat /bin/script", "echo changed");
    drop(shell);

    let _configured = configured("profile.container.scripts = 'interpreters'");
    let mut shell = start();
    shell.assert_says("busybox sh /bin/script", A);
    for runner in ["sh", "busybox ash"] {
        let said = shell.run(&format!(
            "echo echo {B} >/tmp/dropped; {runner} /tmp/dropped"
        ));
        assert!(!said.contains(B), "{said}");
    }
    assert_eq!(
        event_for("/tmp/dropped", "script")["reason"],
        "not-enrolled"
    );
    assert_eq!(shell.run("cat /tmp/dropped"), format!("echo {B}"));
}
