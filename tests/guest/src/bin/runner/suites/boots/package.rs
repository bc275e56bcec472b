//! Restarting, upgrading and removing the package.

use std::{path::Path, thread, time::Duration};

use crate::support::*;

const KEPT: &str = "/srv/lifecycle/a";
const STATE: [&str; 2] = ["/var/lib/binauth", "/etc/binauth/key"];

/// A always runs and B never does while `work` goes on, and one set of programs is left.
fn assert_no_gap(work: impl FnOnce()) {
    enter_test_directory();
    PROGRAM.enrolled("a");
    PROGRAM.unenrolled("b");
    let try_both = || {
        assert_runs("a");
        // Mapping is quick, so that even a short gap is seen.
        for _ in 0..50 {
            assert!(Mapping::code("a").is_ok() && Mapping::code("b").is_err());
            thread::sleep(Duration::from_millis(10));
        }
        assert_refused("b");
    };
    repeating(try_both, work);
    assert_enforcing();
    wait_until("one set of programs is left", || program_sets() == 1);
}

fn daemon_pid() -> String {
    sh("systemctl show --property=MainPID --value binauthd")
}

pub(super) fn c13_restarts_leave_no_gap() {
    assert_no_gap(|| {
        let killed = daemon_pid();
        sh("systemctl kill --signal=KILL binauthd");
        wait_until("systemd has restarted the daemon", || {
            daemon_pid() != killed && binauth!("status").code == Some(0)
        });
        sh("systemctl stop binauthd");
        binauth!("status").exits(3);
        assert_refused("b");
        sh("systemctl start binauthd");
    });
}

pub(super) fn c13_an_upgrade_leaves_no_gap() {
    enter_test_directory();
    sh("dpkg-deb --raw-extract /share/binauth.deb new; cd new
        for program in usr/bin/binauth usr/sbin/binauthd; do
            printf x >>$program
            sed -i \"\\|  $program\\$|d\" DEBIAN/md5sums
            md5sum $program >>DEBIAN/md5sums
        done
        sed -i '/^Version:/s/$/+new/' DEBIAN/control
        dpkg-deb -Znone --build . ../new.deb
        cp /usr/bin/binauth ../old-binauth");
    let old_daemon = daemon_pid();
    assert_no_gap(|| drop(sh("apt-get install --yes ./new.deb")));

    assert!(sh("dpkg-query --show binauth").ends_with("+new"));
    assert_ne!(daemon_pid(), old_daemon);
    sh(&format!(
        "cmp /proc/{}/exe new/usr/sbin/binauthd",
        daemon_pid()
    ));
}

pub(super) fn removal_ends_enforcement() {
    PROGRAM.enrolled(KEPT);
    assert_enforcing();
    sh("apt-get remove --yes binauth");
    assert_eq!(sh("/srv/b"), B);
    wait_until("no program is left", || program_sets() == 0);
    try_sh("pgrep -x binauthd").exits(1);
    assert_eq!(sh("find /etc/systemd /sys/fs/bpf -name 'binauth*'"), "");
    assert!(STATE.iter().all(|path| Path::new(path).exists()));
    assert_healthy();
}

pub(super) fn reinstalling_keeps_the_policy() {
    sh("apt-get install --yes /share/binauth.deb");
    binauth!("status").exits(3);
    binauth!("init").succeeds();
    assert_eq!(status()["mode"], "audit");
    assert_eq!(explained(KEPT), "enrolled");
}

pub(super) fn purging_deletes_the_state() {
    sh("apt-get purge --yes binauth");
    assert_eq!(
        sh("find /etc /var/lib /run /usr/bin /usr/sbin /sys/fs/bpf -name 'binauth*'"),
        ""
    );
    assert_eq!(sh("/srv/b"), B);
}
