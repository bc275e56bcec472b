//! Containers of an enrolled image, under the shipped profile.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use serde_json::Value;

use super::images::{IMAGE, PODMAN_RUN, images, variant};
use crate::support::*;

pub(super) const REFUSED: &str = "Operation not permitted";

/// A shell in a container. Starting one for each command would take far longer.
pub(super) struct Shell {
    runtime: Child,
    output: BufReader<ChildStdout>,
}

impl Shell {
    pub(super) fn start(command: &str) -> Self {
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

    pub(super) fn run(&mut self, script: &str) -> String {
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
    pub(super) fn assert_says(&mut self, script: &str, text: &str) {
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
            ["reason", "profile", "container", "image", "layer"].map(|key| event[key].as_str()),
            ["not-enrolled", "container", name, IMAGE, "writable"].map(Some)
        );
        assert_eq!(event["image_id"], images()[0]["image"]);
        assert_eq!(
            event["sha256"],
            *sh("tail -c +2 /srv/tree/b.data | sha256sum | cut -c-64")
        );
        binauth!("explain", "--container", name, format!("/tmp/{name}"))
            .exits(1)
            .says("writable layer");
        binauth!("explain", "--container", name, "/bin/a")
            .succeeds()
            .says("pkg:oci/sample");
        shell.assert_says(&format!("cp /tmp/{name} /bin/changed; changed"), REFUSED);
        shell.assert_says("LD_PRELOAD=/lib/a.so tail /dev/null", A);
        assert_copies_run(&mut shell);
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

/// What entrypoints do to their image's files.
fn assert_copies_run(shell: &mut Shell) {
    for script in [
        "chown 1:1 /bin/a; chmod 750 /bin/a; a",
        "touch /bin/beneath; beneath",
        "ln /bin/split /tmp/link; /tmp/link",
        "cp /bin/a /tmp/copy; /tmp/copy",
        "chown -R 1:1 /lib*/ld-*; sh -c a",
    ] {
        assert_eq!(shell.run(script), A, "{script}");
    }
    let preload = "LD_PRELOAD=/lib/a.so tail /dev/null";
    assert_eq!(shell.run(&format!("chown 1:1 /lib/a.so; {preload}")), A);
    shell.assert_says(
        &format!("echo >>/lib/a.so; {preload}"),
        "cannot be preloaded",
    );
}

pub(super) fn a_container_runs_its_own_image_alone() {
    let _withdrawn = Afterwards("binauth image revoke other");
    variant("other", "tail -c +2 b.data >bin/a");
    variant("mixed", "touch new");
    PROGRAM.unenrolled("/srv/volume/dropped");
    sh(
        "ctr images import /srv/other.tar; ctr images import /srv/mixed.tar
        binauth image enroll /srv/other.tar; echo >>/srv/volume/dropped",
    );
    let run = |image: &str, command: &str| {
        let volume = "--mount type=bind,src=/srv/volume,dst=/data,options=rbind:rw";
        format!("ctr run --rm {volume} localhost/{image}:latest own {command}")
    };
    try_sh(&run("mixed", "/bin/a")).fails();
    let event = event_for("/bin/a", "exec");
    assert_eq!(
        [&event["reason"], &event["id"]],
        [&"image-not-enrolled".into(), &Value::Null]
    );
    assert!(
        event["advice"]
            .as_str()
            .unwrap()
            .ends_with("containerd/default:localhost/mixed:latest")
    );

    // As an init container hands a program on.
    assert_eq!(sh(&run("other", "sh -c 'cp /bin/a /data/b; a'")), B);
    try_sh(&run("mixed", "/data/b")).fails();
    let mut shell = Shell::start(&run("sample", "sh"));
    assert_eq!(shell.run("/data/b"), B);
    shell.assert_says("cp /data/b /bin/changed; changed", REFUSED);
    assert!(
        event_for("/bin/changed", "exec")["id"]
            .as_str()
            .unwrap()
            .starts_with("pkg:oci/sample")
    );
    shell.assert_says("/data/dropped", REFUSED);
    assert_eq!(event_for("/srv/volume/dropped", "exec")["layer"], "volume");
    assert_refused("/srv/volume/b");
}

pub(super) fn containers_start_whatever_becomes_of_the_daemon() {
    let run = format!("ctr run --rm {IMAGE} alone sh");
    let mut earlier = Shell::start(&format!("ctr run --rm {IMAGE} earlier sh"));
    let restart = Afterwards(RESTART);
    sh("systemctl stop binauthd");
    let mut shell = Shell::start(&run);
    shell.assert_says("tail -c +2 /b.data >/bin/changed; changed", REFUSED);
    assert_eq!(earlier.run("cp /bin/a /tmp/a; /tmp/a"), A);
    drop(restart);
    assert_eq!(shell.run("cp /bin/a /tmp/a; /tmp/a"), A);
    drop(shell);

    let _frozen = frozen();
    // Its last promise to answer has to run out.
    sh("sleep 9");
    Shell::start(&run);
}

pub(super) fn in_drift_mode_an_image_needs_no_records() {
    let _again = Afterwards("binauth image enroll /srv/image.tar");
    sh("binauth image revoke sample");
    let run = format!("ctr run --rm {IMAGE} drift sh");
    try_sh(&run).fails();
    let _configured = configured("profile.container.images = 'any'");
    assert_no_drift(&run);
    assert_an_init_container_works(
        "ctr run --rm --mount type=bind,src=/srv/shared,dst=/data,options=rbind:rw IMAGE init",
    );
    assert_refused(sh(
        "ls /var/lib/containerd/*overlayfs/snapshots/*/fs/bin/a | head -1",
    ));
}

/// `command` starts a container of IMAGE that has /srv/shared as /data.
pub(super) fn assert_an_init_container_works(command: &str) {
    let run = |script| {
        format!(
            "mkdir -p /srv/shared; {} {script}",
            command.replace("IMAGE", IMAGE)
        )
    };
    sh(&run(
        "sh -c 'cp /bin/a /data/a; cp /bin/a /data/changed; echo >>/data/changed'",
    ));
    assert_eq!(sh(&run("/data/a")), A);
    try_sh(&run("/data/changed")).fails();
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
    assert_copies_run(&mut shell);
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
