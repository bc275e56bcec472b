//! Containers of an enrolled image, under the shipped profile.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use super::images::{IMAGE, PODMAN_RUN};
use crate::support::*;

const REFUSED: &str = "Operation not permitted";

/// A shell in a container. Starting one for each command would take far longer.
struct Shell {
    runtime: Child,
    output: BufReader<ChildStdout>,
}

impl Shell {
    fn start(command: &str) -> Self {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", command])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut runtime = shell.spawn().unwrap();
        let output = BufReader::new(runtime.stdout.take().unwrap());
        let mut shell = Self { runtime, output };
        assert_eq!(shell.run("a"), A);
        shell
    }

    fn run(&mut self, script: &str) -> String {
        writeln!(
            self.runtime.stdin.as_ref().unwrap(),
            "{{ {script}; }} 2>&1 </dev/null; echo; echo end"
        )
        .unwrap();
        let lines = (&mut self.output)
            .lines()
            .map(Result::unwrap)
            .take_while(|line| line != "end");
        Vec::from_iter(lines).join("\n").trim().into()
    }

    #[track_caller]
    fn assert_says(&mut self, script: &str, text: &str) {
        let said = self.run(script);
        assert!(said.contains(text) && !said.contains(B), "{script}: {said}");
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ = writeln!(self.runtime.stdin.as_ref().unwrap(), "exit 0");
        let _ = self.runtime.wait();
    }
}

pub(super) fn a_container_runs_only_what_its_image_shipped() {
    let podman = format!("{PODMAN_RUN} --interactive --name=by-podman {IMAGE} sh");
    let containerd = format!("ctr run --rm {IMAGE} by-containerd sh");
    for (name, command) in [("by-podman", podman), ("by-containerd", containerd)] {
        let mut shell = Shell::start(&command);
        shell.assert_says(
            &format!("tail -c +2 /b.data >/tmp/{name}; chmod +x /tmp/{name}; /tmp/{name}"),
            REFUSED,
        );
        let event = event_for(&format!("/tmp/{name}"), "exec");
        assert_eq!(
            ["reason", "profile", "container", "image"].map(|key| event[key].as_str()),
            ["not-enrolled", "container", name, IMAGE].map(Some)
        );
        shell.assert_says(
            "cp /bin/a /dev/shm/a; cp /bin/a /bin/copy; /bin/copy",
            REFUSED,
        );
        shell.assert_says(&format!("cp /tmp/{name} /bin/changed; changed"), REFUSED);
        shell.assert_says("LD_PRELOAD=/lib/a.so tail /dev/null", A);
        let entrypoint = "chown -R 1:1 /bin/a /lib/a.so; chmod 750 /bin/a; touch /bin/beneath";
        assert_eq!(
            shell.run(&format!("{entrypoint}; a; beneath")),
            format!("{A}\n{A}")
        );
        shell.assert_says("LD_PRELOAD=/lib/a.so tail /dev/null", A);
        shell.assert_says(
            "cp /lib/a.so /tmp; LD_PRELOAD=/tmp/a.so tail /dev/null",
            "cannot be preloaded",
        );
        binauth!("doctor").says("1 container under a profile");
    }

    // One hash serves all containers.
    let misses = |name| {
        let mut shell = Shell::start(&format!("ctr run --rm {IMAGE} {name} sh"));
        let before = metric("binauth_cache_misses_total");
        assert_eq!(shell.run("split"), A);
        metric("binauth_cache_misses_total") - before
    };
    assert!(misses("first") >= 1.0);
    assert_eq!(misses("second"), 0.0);
}

pub(super) fn in_drift_mode_an_image_needs_no_records() {
    let _again = Afterwards("binauth image enroll /srv/image.tar");
    sh("binauth image revoke sample");
    let run = format!("ctr run --rm {IMAGE} drift sh");
    try_sh(&run).fails();
    let _configured = configured("profile.container.images = 'any'");
    assert_no_drift(&run);
    assert_refused(sh("ls /var/lib/containerd/*overlayfs/snapshots/*/fs/bin/a"));
}

/// `command` starts a shell in a container.
pub(super) fn assert_no_drift(command: &str) {
    let mut shell = Shell::start(command);
    shell.assert_says("LD_PRELOAD=/lib/a.so tail /dev/null", A);
    shell.assert_says("script", A);
    shell.assert_says(
        "tail -c +2 /b.data >/tmp/b; chmod +x /tmp/b; /tmp/b",
        REFUSED,
    );
    shell.assert_says("changed && cp /tmp/b /bin/changed; changed", REFUSED);
    let ban = format!("binauth revoke --digest {}", digest("/srv/tree/bin/a"));
    sh(&ban);
    let said = shell.run("a");
    sh(&format!("{ban} --undo"));
    assert!(said.contains(REFUSED), "{said}");
}

pub(super) fn k3_no_changed_version_of_an_image_file_runs() {
    let mut shell = Shell::start(&format!("ctr run --rm {IMAGE} k3 sh"));
    let root = "/run/containerd/io.containerd.runtime.v2.task/default/k3/rootfs";
    let lower =
        sh("ls -d /var/lib/containerd/*overlayfs/snapshots/*/fs/b.data").replace("/b.data", "");
    shell.assert_says("changed && beneath && split", A);
    shell.assert_says(
        "tail -c +2 /b.data >/tmp/b; chmod +x /tmp/b; /tmp/b",
        REFUSED,
    );

    patch(
        &open_for_writing(format!("{root}/bin/changed")).unwrap(),
        PROGRAM,
        B,
    );
    shell.assert_says("changed", REFUSED);
    binauth!(
        "explain",
        "--profile",
        "container",
        format!("{root}/bin/changed")
    )
    .exits(1)
    .says("writable layer");
    binauth!("explain", "--profile", "container", format!("{root}/bin/a")).succeeds();

    patch(
        &open_for_writing(format!("{lower}/bin/beneath")).unwrap(),
        PROGRAM,
        B,
    );
    shell.assert_says("beneath", REFUSED);
    patch(
        &open_for_writing(format!("{lower}/bin/beneath")).unwrap(),
        PROGRAM,
        A,
    );
    shell.assert_says("beneath", A);

    // A running script is read through the overlay, which would follow a copy-up.
    let rewrite =
        "tail -f /dev/null | script | { read line; echo echo bravo >>/bin/script; kill -PIPE -1; }";
    shell.assert_says(rewrite, "Text file busy");
}

fn start_containers(podman_rounds: usize, containerd_rounds: usize) {
    let earlier = events().len();
    for runtime in ["runc", "crun"] {
        let with_podman = format!("podman --runtime={runtime} run --rm --network=none {IMAGE} a");
        let with_containerd = format!("ctr run --rm --runc-binary={runtime} {IMAGE} k2 a");
        for (command, rounds) in [
            (with_podman, podman_rounds),
            (with_containerd, containerd_rounds),
        ] {
            (0..rounds).for_each(|_| assert_eq!(sh(&command), A));
        }
        // As both do where they cannot bind-mount themselves.
        let content = fs::read(sh(&format!("command -v {runtime}"))).unwrap();
        let copy = sealed_memfd(&content);
        finish(Command::new(path_of(&copy)).arg("--version"))
            .succeeds()
            .says(runtime);
    }
    assert_eq!(events().len(), earlier);
    assert_refused(path_of(&sealed_memfd(&fs::read("/usr/bin/true").unwrap())));
}

pub(super) fn k2_both_runtimes_start_under_podman_and_containerd() {
    start_containers(1, 1);
}

pub(super) fn k2_twenty_containers_with_each_runtime() {
    start_containers(10, 10);
}

pub(super) fn a_rootless_container_needs_its_users_profile() {
    sh("chmod a+r /srv/image.tar; install -d -o user -m 700 /run/rootless");
    let podman = |arguments: &str| {
        try_sh(&format!(
            "systemd-run --quiet --wait --pipe --uid=user --slice=user-1000.slice \
             --setenv=XDG_RUNTIME_DIR=/run/rootless \
             podman --storage-driver=overlay --cgroup-manager=cgroupfs {arguments}"
        ))
    };
    let run = format!("run --rm --network=none --cgroups=disabled {IMAGE} a");
    podman("load --quiet --input /srv/image.tar").succeeds();
    podman(&run).fails();
    assert_eq!(
        event_for("/bin/a", "exec")["reason"],
        "untrusted-filesystem"
    );
    let _configured =
        configured("[profile.rootless]\nunits = ['user-1000.slice']\ncontainers = true");
    podman(&run).succeeds().says(A);
}
