//! apt and dpkg, with the small packages of fixtures/transactions.sh.

use std::fs;

use super::{paths, records_of, without_refusal};
use crate::support::*;

pub(super) fn install_the_first_version() {
    without_refusal("sh /share/use-repository; apt-get install --yes tool=1").succeeds();
    sh("cp /usr/bin/tool /srv/tool-1");
    assert_eq!(sh("tool-twin hello; /etc/tool/job"), "hello\njob 1");
    // Between the two scripts, dpkg took the data that the hook had decompressed.
    assert_eq!(sh("cat /var/log/spool"), "1\n0");
    sh("test ! -e /var/cache/binauth-spool");
}

pub(super) fn p1_an_upgrade_runs_its_own_new_code() {
    // The administrator's edit is kept through the upgrade, and so is its record.
    sh("echo 'echo edited' >>/etc/tool/job; binauth enroll /etc/tool/job");
    without_refusal("apt-get install --yes -o Dpkg::Options::=--force-confold tool=2").succeeds();
    assert_eq!(
        sh("cat /var/log/tool"),
        "1 configure\n1 upgrade\n2 configure"
    );
    assert_eq!(sh("/etc/tool/job"), "job 1\nedited");

    let records = records_of("pkg:deb/debian/tool");
    assert_eq!(records.len(), 6, "{records:#?}");
    for record in records {
        assert_eq!(record["id"], "pkg:deb/debian/tool@2?arch=all");
        assert_eq!(record["attributes"]["provenance"], "signed");
        assert!(
            record["state"] == "current" && record["any_location"] == false,
            "{record}"
        );
    }
}

pub(super) fn p5_the_old_version_no_longer_runs() {
    let restore = Afterwards("mv /srv/tool-2 /usr/bin/tool");
    sh("mv /usr/bin/tool /srv/tool-2; cp /srv/tool-1 /usr/bin/tool");
    assert_refused("/usr/bin/tool");
    drop(restore);
    assert_eq!(sh("tool new"), "new");
}

pub(super) fn p7_a_diversion_is_followed_there_and_back() {
    without_refusal("apt-get install --yes wrapper").succeeds();
    assert_eq!(
        sh("tool x; tail -n1 /var/log/tool"),
        "wrapped x\nwrapped 2 triggered"
    );
    sh("cp /usr/bin/tool.real /srv/tool-copy");
    assert_refused("/srv/tool-copy");
    without_refusal("apt-get remove --yes wrapper").succeeds();
    assert_eq!(sh("tool x"), "x");
    assert_eq!(
        paths(&records_of("pkg:deb/debian/wrapper")),
        ["/var/lib/dpkg/info/wrapper.postrm"]
    );
}

pub(super) fn a_diversion_by_hand_is_followed_too() {
    sh("dpkg-divert --local --rename --add /usr/bin/tool");
    assert_eq!(
        sh("tool.distrib x; cp /usr/bin/tool.distrib /usr/bin/tool"),
        "x"
    );
    assert_refused("/usr/bin/tool");
    sh("rm /usr/bin/tool; dpkg-divert --local --rename --remove /usr/bin/tool");
    assert_eq!(sh("tool x"), "x");
    assert_eq!(records_under("/usr/bin/tool.distrib").len(), 0);
}

pub(super) fn a_revocation_outlasts_a_reinstallation_until_it_is_lifted() {
    const TWIN: &str = "/usr/bin/tool-twin";
    let reinstall = || try_sh("apt-get install --yes --reinstall tool=2");
    assert_eq!(sh("tool-twin x"), "x");
    binauth!("revoke", TWIN).succeeds();
    reinstall()
        .succeeds()
        .says("/usr/bin/tool-twin stays revoked");
    assert_eq!(records_under(TWIN).len(), 0);
    assert_eq!(sh("tool x; binauth list --revoked"), format!("x\n{TWIN}"));

    binauth!("revoke", "--undo", TWIN).succeeds().says("Lifted");
    reinstall().succeeds();
    assert_eq!(records_under(TWIN).len(), 1);
    assert_eq!(sh("tool-twin x; binauth list --revoked"), "x");

    // A file with no hard link, which no other record could let run. Its record is the
    // administrator's own, and names no package.
    binauth!("revoke", "/etc/tool").succeeds();
    reinstall()
        .succeeds()
        .says("binauth revoke --undo /etc/tool");
    assert_refused("/etc/tool/job");
    enroll("/etc/tool");
    assert_eq!(sh("/etc/tool/job; binauth list --revoked"), "job 1\nedited");

    // Nothing would bring back a file that no package owns.
    sh(
        "cp /etc/tool/job /etc/tool/own; binauth enroll /etc/tool/own; binauth revoke /etc/tool/own",
    );
    assert_eq!(sh("rm /etc/tool/own; binauth list --revoked"), "");
}

/// Both versions have a preinst, and a postinst that runs the new program.
pub(super) fn a_bare_dpkg_works_as_apt_does() {
    let tool = |version: u32| {
        let command = format!("cd /share/apt; dpkg --force-confold -i tool_{version}_all.deb");
        without_refusal(&command).succeeds();
        assert_eq!(sh("tail -n1 /var/log/tool"), format!("{version} configure"));
        for record in records_of("pkg:deb/debian/tool") {
            assert_eq!(
                record["id"],
                format!("pkg:deb/debian/tool@{version}?arch=all")
            );
            assert_eq!(record["state"], "current");
        }
    };
    tool(1);
    tool(2);
    // Its postrm takes a diversion back, and runs the moved file at once.
    without_refusal("dpkg -i /share/apt/wrapper_1_all.deb; tool x; dpkg -r wrapper").succeeds();

    let serial = status()["serial"].clone();
    sh("mkdir -p /srv/image/var/lib/dpkg; dpkg --root /srv/image -i /share/apt/plain_1_all.deb");
    assert_refused("/srv/image/usr/bin/plain");
    try_sh("head -c 2000 /share/small_1_all.deb >/srv/cut.deb; dpkg -i /srv/cut.deb")
        .exits(2)
        .says("truncated");
    assert_eq!(status()["serial"], serial);
}

pub(super) fn a_failed_installation_leaves_no_record() {
    without_refusal("apt-get install --yes broken")
        .exits(100)
        .says("exit status 1");
    assert_eq!(records_of("pkg:deb/debian/broken").len(), 0);
}

pub(super) fn a_signed_release_can_be_demanded() {
    let _demand = configured("[packages]\nrequire_signed = true");
    let serial = status()["serial"].clone();
    try_sh("apt-get install --yes /share/small_1_all.deb")
        .exits(100)
        .says("require_signed");
    try_sh("dpkg -i /share/small_1_all.deb")
        .exits(2)
        .says("require_signed");
    assert_eq!(status()["serial"], serial);
    sh("test ! -e /usr/bin/small; apt-get install --yes --reinstall tool");
    sh(
        "binauth enroll /share/small_1_all.deb; dpkg -i /share/small_1_all.deb; small; dpkg -P small",
    );
}

pub(super) fn a_stopped_service_stops_apt_unless_the_hooks_are_skipped() {
    let _restart = Afterwards(RESTART);
    sh("systemctl stop binauthd");
    try_sh("apt-get install --yes /share/small_1_all.deb")
        .exits(100)
        .says("binauthd");
    try_sh("dpkg -i /share/small_1_all.deb")
        .exits(2)
        .says("BINAUTH_SKIP_HOOKS=1");
    sh("test ! -e /usr/bin/small");

    // As in a rescue system. Without the hook, the new program has no record.
    sh("BINAUTH_SKIP_HOOKS=1 apt-get install --yes plain");
    assert_refused("/usr/bin/plain");
}

/// Thirty rounds would take minutes to emulate; the soak test runs them.
pub(super) fn p2_transactions_disturb_nothing_else() {
    churn(
        2,
        "dpkg --install /share/small_1_all.deb",
        "dpkg --purge small",
    );
}

pub(super) fn p2_thirty_times_through_apt() {
    churn(
        30,
        "apt-get install --yes /share/small_1_all.deb",
        "apt-get purge --yes small",
    );
}

fn churn(rounds: u32, install: &str, remove: &str) {
    enter_test_directory();
    let (a, b) = (PROGRAM.enrolled("a"), PROGRAM.unenrolled("b"));
    let run_both = || {
        assert_runs(a);
        assert_refused(b);
    };
    repeating(run_both, || {
        for _ in 0..rounds {
            sh(&format!("{install}; small; {remove}"));
        }
    });
    assert_eq!(records_of("pkg:deb/debian/small").len(), 0);
}

pub(super) fn p3_one_bad_item_spoils_nothing() {
    sh("BINAUTH_SKIP_HOOKS=1 dpkg --install /share/damaged_1_all.deb");
    assert_refused("/usr/bin/intact");
    fs::write("/etc/damaged.conf", "setting = 2\n").unwrap();
    sh("echo >>/usr/bin/altered; rm /usr/bin/deleted");
    binauth!("enroll", "--packages")
        .exits(1)
        .says("/usr/bin/altered: altered")
        .says("/usr/bin/deleted: missing");
    assert_eq!(sh("intact yes"), "yes");
    assert_refused("/usr/bin/altered");
    assert_eq!(
        paths(&records_of("pkg:deb/debian/damaged")),
        ["/usr/bin/intact"]
    );
    // What the hook recorded about a package stays.
    assert_eq!(
        records_of("pkg:deb/debian/tool")[0]["attributes"]["provenance"],
        "signed"
    );
}
