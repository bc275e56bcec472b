//! rpm and dnf, on top of a Debian system, with the packages of fixtures/rpm.sh.

use super::{paths, records_of, without_refusal};
use crate::support::*;

const DNF: &str = "dnf --assumeyes --releasever=1 --nogpgcheck --repofrompath=test,/share/dnf";

pub(super) fn the_rpm_installs_and_enforces() {
    sh(
        "mkdir -p /etc/rpm; echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros
        rpm --install /share/dnf/x86_64/base-1* /share/dnf/x86_64/tool-1* /share/binauth.rpm
        binauth init
        binauth enroll /usr/local/bin/runner
        binauth mode enforce",
    );
    assert_enforcing();
    assert!(paths(&records_of("pkg:rpm/debian/binauth")).contains(&"/usr/sbin/binauthd"));
    let records = records_of("pkg:rpm/debian/tool@1-1?epoch=3");
    assert_eq!(paths(&records), ["/usr/bin/tool", "/usr/bin/tool-twin"]);
}

pub(super) fn p1_dnf_upgrades_and_p5_the_old_version_no_longer_runs() {
    sh("cp /usr/bin/tool /srv/tool-1");
    without_refusal(&format!("{DNF} upgrade tool")).succeeds();
    assert_eq!(
        sh("cat /var/log/tool; tool-twin x"),
        "1 post\n2 post\n1 preun\nx"
    );
    let records = records_of("pkg:rpm/debian/tool");
    assert_eq!(records.len(), 2);
    for record in records {
        assert_eq!(record["id"], "pkg:rpm/debian/tool@2-1?arch=x86_64&epoch=3");
        assert!(
            record["state"] == "current" && record["attributes"]["provenance"] == "unsigned",
            "{record}"
        );
    }
    let _restore = Afterwards("mv /srv/tool-2 /usr/bin/tool");
    sh("mv /usr/bin/tool /srv/tool-2; cp /srv/tool-1 /usr/bin/tool");
    assert_refused("/usr/bin/tool");
}

pub(super) fn a_bare_rpm_works_as_dnf_does() {
    let serial = status()["serial"].clone();
    sh(
        "cp /share/dnf/x86_64/tool-1* /srv/tool.rpm; head -c -9 /srv/tool.rpm >/srv/cut.rpm
        rpm --upgrade --force --test /srv/tool.rpm",
    );
    try_sh("rpm --upgrade --force --nodigest /srv/cut.rpm")
        .fails()
        .says("it is truncated");
    assert_eq!(status()["serial"], serial);

    without_refusal(": >/var/log/tool; rpm --upgrade --force /srv/tool.rpm").succeeds();
    assert_eq!(sh("cat /var/log/tool; tool x"), "1 post\n2 preun\nx");
    let records = records_of("pkg:rpm/debian/tool");
    assert_eq!(paths(&records), ["/usr/bin/tool", "/usr/bin/tool-twin"]);
    assert_eq!(records, records_of("pkg:rpm/debian/tool@1-1"));
    assert_eq!(records[0]["state"], "current");

    without_refusal("rpm --erase tool").succeeds();
    assert_eq!(records_of("pkg:rpm/debian/tool").len(), 0);
}

/// As with dnf 5, all that binauth hears of the transaction comes from librpm.
pub(super) fn rpms_plugin_serves_a_dnf_without_binauths() {
    without_refusal(&format!("{DNF} --noplugins install tool-3:2")).succeeds();
    assert_eq!(
        sh("tail -n2 /var/log/tool | grep post; tool x"),
        "2 post\nx"
    );
    assert_eq!(records_of("pkg:rpm/debian/tool@2-1")[0]["state"], "current");
}

pub(super) fn erasing_the_rpm_ends_enforcement() {
    assert_enforcing();
    sh("rpm --erase binauth");
    assert_eq!(sh("/srv/b"), B);
    assert_eq!(
        sh(
            "find /usr/lib/python3/dist-packages/dnf-plugins /usr/lib/*/rpm-plugins /usr/bin -name 'binauth*' ! -name '*.pyc'"
        ),
        ""
    );
}
