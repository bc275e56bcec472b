//! Docker's own daemon.

use super::{
    containers::assert_no_drift,
    images::{IMAGE, prepare},
};
use crate::support::*;

const RUN: &str = "docker run --rm --network=none";

pub(super) fn load_an_image() {
    prepare();
    // The guest has no network, nor the modules for one.
    sh(
        r#"echo '{"iptables": false, "bridge": "none"}' >/etc/docker/daemon.json
          systemctl reset-failed; systemctl restart docker
          tar -cC /srv/tree . | docker import --change 'ENV PATH=/bin' - localhost/sample"#,
    );
}

pub(super) fn drift_mode_needs_no_step_at_a_deploy() {
    try_sh(&format!("{RUN} {IMAGE} a")).fails();
    let _configured = configured("profile.container.images = 'any'");
    assert_no_drift(&format!("{RUN} --init --interactive {IMAGE} sh"));
    PROGRAM.unenrolled("/srv/volume/dropped");
    try_sh(&format!(
        "{RUN} --volume /srv/volume:/data {IMAGE} sh -c /data/dropped"
    ))
    .exits(126);

    // A container that may make a user namespace can mount an overlay of its own.
    let overlay = "mount -t overlay -o lowerdir=/srv/volume:/opt none /mnt; /mnt/dropped";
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
