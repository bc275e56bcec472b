//! Boots in which binauthd does not start.

use std::fs;

use crate::support::*;

const WORKLOAD_RAN: &str = "/run/workload-ran";

/// A service that a target, a timer and a socket would each start.
const UNITS: [(&str, &str); 3] = [
    (
        "workload.service",
        "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/touch /run/workload-ran\n\
         [Install]\nWantedBy=multi-user.target\n",
    ),
    (
        "workload.timer",
        "[Timer]\nOnBootSec=1\n[Install]\nWantedBy=timers.target\n",
    ),
    (
        "workload.socket",
        "[Socket]\nListenStream=/run/workload.sock\n[Install]\nWantedBy=sockets.target\n",
    ),
];

pub(super) fn add_a_workload_and_a_network() {
    for (name, unit) in UNITS {
        fs::write(format!("/etc/systemd/system/{name}"), unit).unwrap();
    }
    allow_ssh();
    // The tests themselves must run in a held boot.
    sh("systemctl enable --no-reload workload.service workload.timer workload.socket systemd-networkd
        systemctl mask --no-reload systemd-networkd-wait-online
        systemctl add-wants --no-reload binauth-hold.target job.service");
}

#[track_caller]
fn assert_held(cause: &str) {
    let ways_in = "binauth-hold.target ssh.service systemd-networkd.service getty.target";
    wait_until("the ways in are up", || {
        (ways_in.split(' '))
            .all(|unit| try_sh(&format!("systemctl is-active {unit}")).code == Some(0))
    });
    ssh_login()
        .says("NOT enforcing")
        .says(cause)
        .says("is held");
    try_sh("systemctl is-active multi-user.target workload.timer workload.socket user@1000")
        .fails();
    assert!(!fs::exists(WORKLOAD_RAN).unwrap());
}

#[track_caller]
fn assert_the_boot_goes_on() {
    wait_until("the boot has ended", || {
        try_sh("systemctl is-active multi-user.target").code == Some(0)
    });
    assert!(fs::exists(WORKLOAD_RAN).unwrap());
}

fn assert_nothing_enforces() {
    assert_eq!(try_run(PROGRAM.unenrolled("/srv/b")).as_deref(), Ok(B));
    assert_eq!(program_sets(), 0);
}

#[track_caller]
fn assert_start_failed_naming(setting: &str) {
    try_sh("systemctl is-active binauthd").fails();
    assert!(daemon_log().contains(setting), "{}", daemon_log());
    binauth!("status")
        .exits(3)
        .says(setting)
        .says("NOT enforcing");
    binauth!("doctor")
        .exits(1)
        .says(setting)
        .says("NOT enforcing");
    assert_nothing_enforces();
}

pub(super) fn c14_without_bpf_lsm_the_boot_is_held() {
    assert_held("lsm=");
    let status = binauth!("status", "--json").exits(1).json();
    assert!(
        status["enforcing"] == false && status["boot_held"] == true,
        "{status}"
    );
    binauth!("doctor").exits(1).says("lsm=");
    assert_eq!(metric("binauth_hooks_live"), 0.0);
    assert_nothing_enforces();
}

/// The mend may be another package, which must be enrolled if it is to run afterwards.
pub(super) fn a_held_host_can_install_packages() {
    sh("apt-get install --yes --reinstall /share/binauth.deb");
    assert_held("lsm=");
}

pub(super) fn audit_mode_lets_the_boot_go_on() {
    binauth!("mode", "audit").succeeds();
    assert_the_boot_goes_on();
    assert!(!ssh_login().stdout.contains("binauth"));
}

pub(super) fn prefer_uptime() {
    binauth!("mode", "enforce").exits(1).says("not enforcing");
    sh(r#"echo 'if_unenforceable = "continue"' >/etc/binauth/conf.d/uptime.toml"#);
}

pub(super) fn c14_with_sha1_a_host_that_prefers_uptime_boots_and_says_so() {
    assert_the_boot_goes_on();
    assert_start_failed_naming("ima_hash=");
    ssh_login().says("NOT enforcing").says("ima_hash=");
}

pub(super) fn audit_mode_needs_no_daemon_in_a_held_boot() {
    sh("rm /etc/binauth/conf.d/uptime.toml");
    assert!(sh("binauth hook boot").starts_with("hold"));
    binauth!("mode", "audit").exits(3);
    sh("touch /run/binauth/held");
    binauth!("mode", "audit").succeeds();
    assert_eq!(sh("binauth hook boot"), "continue");
}

pub(super) fn in_audit_mode_lockdown_holds_nothing() {
    assert_the_boot_goes_on();
    assert_start_failed_naming("lockdown=confidentiality");
}

/// As a power cut can leave them.
pub(super) fn enforce_and_empty_both_programs() {
    binauth!("mode", "enforce").exits(1).says("binauth=off");
    sh("systemctl stop binauthd
        for program in /usr/bin/binauth /usr/sbin/binauthd; do cp $program /root; : >$program; done");
}

pub(super) fn a_boot_is_held_without_binauths_programs() {
    assert_held("programs do not run");
    sh("install /root/binauth /usr/bin/binauth");
    binauth!("status")
        .exits(3)
        .says("NOT enforcing")
        .says("is held");
}

pub(super) fn mending_the_cause_lets_the_boot_go_on() {
    sh("install /root/binauth /usr/bin/binauth; install /root/binauthd /usr/sbin/binauthd");
    assert_the_boot_goes_on();
    assert_enforcing();
    assert!(!ssh_login().stdout.contains("binauth"));
}
