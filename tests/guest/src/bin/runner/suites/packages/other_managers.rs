//! zypper and snapd, with the packages of fixtures/ecosystem.sh.

use super::{records_of, without_refusal};
use crate::support::*;

const REQUIRE_SIGNED: &str = "[packages]\nrequire_signed = true";

pub(super) fn zypper_installs_upgrades_and_removes() {
    let _strict = configured(REQUIRE_SIGNED);
    sh("rpm --import /share/key.asc; zypper addrepo /share/zypper test");
    for (command, version) in [("install tool=1", 1), ("update", 2)] {
        without_refusal(&format!("zypper --non-interactive {command}"))
            .succeeds()
            .says(&format!("post of {version}"));
        let records = records_of("pkg:rpm/debian/tool");
        assert_eq!(records, records_of(&format!("pkg:rpm/tool@{version}-1")));
        assert_eq!(records[0]["attributes"]["provenance"], "signed");
        assert_eq!(records[0]["state"], "current");
    }
    try_sh("rpm --upgrade /share/unsigned.rpm")
        .fails()
        .says("require_signed");
    assert_eq!(sh("tool x; rpm --query --qf %{VERSION} tool"), "x\n2");
    // zypper cannot read a database without packages.
    sh("rpm --install /share/zypper/other-*");
    sh("zypper --non-interactive remove tool");
    assert_eq!(records_of("pkg:rpm/debian/tool").len(), 0);
}

pub(super) fn snaps_install_refresh_and_go() {
    let install = |name: &str| format!("snap install --dangerous /share/{name}.snap");
    sh("snap wait system seed.loaded; snap set system store.access=offline");
    sh(&install("snapd"));
    sh(&install("plain"));
    for version in 1..=2 {
        without_refusal(&install(&format!("my-app_{version}"))).succeeds();
        assert_eq!(
            sh("cat /var/snap/my-app/common/configured; /snap/bin/my-app hello"),
            format!("x{version}\nhello")
        );
    }
    sh("cp /snap/my-app/x2/bin/echo /srv/echo");
    assert_refused("/srv/echo");

    binauth!("revoke", "--id", "pkg:snap/my-app").succeeds();
    try_sh("/snap/bin/my-app hello").fails();
    binauth!("enroll", "--packages").says("/snap/my-app/x1/");
    assert_eq!(sh("/snap/bin/my-app hello"), "hello");

    sh("snap remove --purge my-app; binauth hook settle dpkg");
    assert_eq!(records_of("pkg:snap/my-app").len(), 0);
}
