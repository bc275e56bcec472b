//! Docker's own daemon.

use super::{
    containers::{Shell, assert_an_init_container_works, assert_no_drift},
    images::{IMAGE, images, prepare},
    podman::assert_builds,
};
use crate::support::*;

pub(super) const RUN: &str = "docker run --rm --network=none";

pub(super) fn start_with(settings: &str) {
    // The guest has no network, nor the modules for one.
    sh(&format!(
        r#"echo '{{"iptables": false, "bridge": "none"{settings}}}' >/etc/docker/daemon.json
        systemctl reset-failed; systemctl restart docker"#
    ));
}

fn import() {
    sh("tar -cC /srv/tree . | docker import --change 'ENV PATH=/bin' - localhost/sample");
}

pub(super) fn load_an_image() {
    prepare();
    start_with("");
    import();
}

pub(super) fn a_container_that_no_profile_covers_is_told_so() {
    let _again = Afterwards("mv /srv/container-host.toml /etc/binauth/conf.d; binauth reload");
    sh("mv /etc/binauth/conf.d/container-host.toml /srv; binauth reload");
    try_sh(&format!("{RUN} {IMAGE} a")).fails();
    binauth!("events").says("No profile covers this container");
}

pub(super) fn buildkit_builds_under_the_shipped_profile() {
    let _withdrawn = Afterwards("binauth image revoke sample");
    sh(&format!("binauth image enroll docker-daemon:{IMAGE}"));
    assert_builds(
        "docker buildx build --progress=plain --network=none --tag built /srv/context",
        RUN,
    );
}

pub(super) fn buildkits_probes_raise_no_event() {
    let has_probes = || binauth!("events").succeeds().stdout.contains("qemu-check");
    assert!(!has_probes());
    // Under another name it shows that it does probe.
    let _again = Afterwards("systemctl stop renamed");
    sh("systemctl stop docker.socket docker; cp $(command -v dockerd) /srv/renamed; binauth enroll /srv/renamed
        systemd-run --quiet --unit=renamed /srv/renamed");
    wait_until("it has probed", has_probes);
}

pub(super) fn a_moved_store_and_the_containerd_store_work() {
    for settings in [
        r#""data-root": "/srv/docker""#,
        r#""data-root": "/srv/docker2", "features": {"containerd-snapshotter": true}"#,
    ] {
        start_with(&format!(", {settings}"));
        import();
        try_sh(&format!("{RUN} {IMAGE} a")).fails();
        let advice = event_for("/bin/a", "exec")["advice"].to_string();
        sh(advice
            .trim_matches('"')
            .split_once("To allow it: ")
            .expect(&advice)
            .1);
        let shell = Shell::start(&format!("{RUN} --interactive --name moved {IMAGE} sh"));
        binauth!("explain", "--container", "moved", "/bin/a").succeeds();
        drop(shell);
        sh("binauth image prune --older-than 0s");
        assert_eq!(images().len(), 1);
        sh("binauth image revoke sample");
        let _configured = configured("profile.container.images = 'any'");
        assert_no_drift(&format!("{RUN} --interactive {IMAGE} sh"));
    }
}

pub(super) fn drift_mode_needs_no_step_at_a_deploy() {
    try_sh(&format!("{RUN} {IMAGE} a")).fails();
    let _configured = configured("profile.container.images = 'any'");
    assert_no_drift(&format!("{RUN} --init --interactive {IMAGE} sh"));
    assert_an_init_container_works(&format!("{RUN} --volume shared:/data IMAGE"));
    write_executable(
        "/srv/volume/dropped",
        &[PROGRAM.saying(B), vec![0]].concat(),
    );
    try_sh(&format!(
        "{RUN} --volume /srv/volume:/data {IMAGE} sh -c /data/dropped"
    ))
    .exits(126);

    // A container that may make a user namespace can mount an overlay of its own.
    let overlay =
        "mount -t overlay -o lowerdir=/srv/volume:/srv/tree none /mnt; chroot /mnt /dropped";
    let scope = "systemd-run --quiet --scope --unit docker-test";
    try_sh(&format!(
        "{scope} unshare --user --map-root-user --mount sh -ec '{overlay}'"
    ))
    .exits(126);
    try_sh(&format!("{scope}-2 unshare --mount sh -ec '{overlay}'"))
        .succeeds()
        .says(B);
}

pub(super) fn an_image_is_enrolled_from_the_daemon_and_revoked_with_its_containers() {
    sh(&format!("binauth image enroll docker-daemon:{IMAGE}"));
    sh(&format!(
        "docker save {IMAGE} | binauth image enroll --name shop:1 -"
    ));
    let image = binauth!("image", "list", "--json").json();
    assert_eq!(image["names"], serde_json::json!(["shop:1", IMAGE]));
    assert_eq!(
        sh(&format!("{RUN} {IMAGE} sh -c 'chown -R 1 /bin /lib; a'")),
        A
    );

    sh(&format!(
        "{RUN} --detach --name shop {IMAGE} tail -f /dev/null"
    ));
    binauth!("image", "revoke", "--dry-run", "shop:1").says("the container shop still runs it");
    assert_eq!(sh("docker exec shop a"), A);
    binauth!("image", "revoke", "--kill", "shop:1")
        .succeeds()
        .says("ended the container shop");
    wait_until("it has ended", || sh("docker ps --quiet").is_empty());
    try_sh(&format!("{RUN} {IMAGE} a")).fails();
}
