//! Starting early in a boot where /var comes late.

use std::fs;

use crate::support::*;

const EARLY_UNIT: &str = "[Unit]
DefaultDependencies=no
After=binauthd.service
Before=sysinit.target

[Service]
Type=oneshot
ExecStart=/bin/sh -c '(/var/opt/a; /var/opt/b; /srv/b; true) >/run/early.out 2>&1'

[Install]
WantedBy=sysinit.target
";

/// A service as packages ship them, which knows nothing of binauth.
const ORDINARY_UNIT: &str = "[Service]
Type=oneshot
ExecStart=/bin/sh -c '(/srv/b; true) >/run/ordinary.out 2>&1'

[Install]
WantedBy=multi-user.target
";

const DELAY_UNIT: &str = "[Unit]
DefaultDependencies=no
Before=var.mount

[Service]
Type=oneshot
ExecStart=/bin/sleep 4

[Install]
RequiredBy=var.mount
";

pub(super) fn move_var_to_a_late_mount() {
    PROGRAM.enrolled("/var/opt/a");
    PROGRAM.unenrolled("/var/opt/b");
    PROGRAM.unenrolled("/srv/b");
    for (name, unit) in [
        ("early", EARLY_UNIT),
        ("ordinary", ORDINARY_UNIT),
        ("delay", DELAY_UNIT),
    ] {
        fs::write(format!("/etc/systemd/system/{name}.service"), unit).unwrap();
    }
    sh("systemctl stop binauthd; journalctl --relinquish-var
        mkfs.ext4 -q -d /var /dev/vdb; rm -r /var/lib/binauth /var/opt
        echo '/dev/vdb /var ext4 defaults 0 0' >>/etc/fstab
        systemctl enable --no-reload early ordinary delay");
}

pub(super) fn c12_the_units_have_no_cycle() {
    assert_healthy();
    assert_eq!(sh("findmnt --noheadings --output=SOURCE /var"), "/dev/vdb");
    assert!(!sh("journalctl --boot _PID=1").contains("ordering cycle"));
    assert_eq!(
        sh("systemd-analyze verify --man=no binauthd.service 2>&1"),
        ""
    );
}

pub(super) fn c12_ready_means_enforcing() {
    assert_enforcing();
    let refused = |path| format!("/bin/sh: 1: {path}: Operation not permitted");
    let early = [A.to_owned(), refused("/var/opt/b"), refused("/srv/b")];
    assert_eq!(sh("cat /run/early.out"), early.join("\n"));
    assert_eq!(sh("cat /run/ordinary.out"), refused("/srv/b"));
}

pub(super) fn c12_login_works() {
    allow_ssh();
    assert_eq!(sh(&format!("{SSH} 'id -un; sudo id -un'")), "user\nroot");
    // login must lead its session, and discards what is typed ahead.
    sh("echo 'id -un >logged-in; exit' >/home/user/.bash_profile");
    let _ended = try_sh("timeout 100 script -qec 'exec login -f user' /dev/null");
    wait_until("the user's shell has run", || {
        fs::read_to_string("/home/user/logged-in").is_ok_and(|name| name == "user\n")
    });
}
