//! The image and the .rpm, on each architecture. Every other suite uses the .deb.

use guest_tests::RUNNER;

use crate::support::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(super) fn the_image_has_this_architectures_programs() {
    let image = format!("localhost/binauth:{VERSION}");
    sh(
        "systemctl start containerd; ctr images import /share/binauth.oci.tar
        podman load --quiet --input /share/binauth.oci.tar",
    );
    try_sh("ctr images list")
        .succeeds()
        .says("linux/amd64,linux/arm64");
    assert_eq!(
        sh(&format!(
            "podman run --rm --network=none --pull=never {image} --version"
        )),
        format!("binauth {VERSION}")
    );
    assert_eq!(
        sh(&format!("ctr run --rm {image} daemon binauthd --version")),
        format!("binauthd {VERSION}")
    );
}

pub(super) fn the_rpm_installs_and_enforces() {
    // rpm knows nothing of the Debian packages that it depends on.
    sh(&format!(
        "mkdir -p /etc/rpm; echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros
        rpm --install --nodeps /share/binauth.rpm
        binauth init
        binauth enroll {RUNNER}
        binauth mode enforce"
    ));
    assert_eq!(
        sh("rpm --query --queryformat=%{ARCH} binauth"),
        sh("uname -m")
    );
    assert_enforcing();
    assert_runs(PROGRAM.enrolled("/srv/a"));
}
