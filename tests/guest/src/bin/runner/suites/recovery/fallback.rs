//! The stored policy cannot be used.

use std::{fs, thread::sleep, time::Duration};

use serde_json::json;

use super::*;

const BACKUP: &str = "/root/backup";
const NOTICE: &str = "/run/motd.d/binauth";

const WORKLOAD: &str = "[Service]
Type=oneshot
ExecStart=/bin/sh -c '(/srv/b; id -un) >/run/workload.out 2>&1'

[Install]
WantedBy=multi-user.target
";

pub(super) fn damage_both_copies() {
    PROGRAM.unenrolled("/srv/b");
    fs::write("/etc/systemd/system/workload.service", WORKLOAD).unwrap();
    allow_ssh();
    add_runner_to_a_package();
    sh(&format!(
        "systemctl enable --no-reload workload
        binauth backup {BACKUP}
        systemctl stop binauthd
        echo junk | tee {STORE}/snapshot >{STORE}/sled/db
        cp -a {STORE} /root/as-damaged
        cp /usr/bin/yes /root/yes; echo >>/usr/bin/yes
        cp /usr/bin/su /root/su; echo >>/usr/bin/su"
    ));
}

#[track_caller]
fn assert_fallback_in_force(cause: &str) {
    assert_enforcing();
    assert_eq!(status()["fallback"], true);
    assert_warns(cause);
    assert_refused(APP);
    assert_eq!(sh("/usr/bin/id -un"), "root");
}

pub(super) fn the_boot_enforces_the_packages() {
    assert_healthy();
    assert_fallback_in_force("the store cannot be trusted");
    assert_eq!(
        sh("cat /run/workload.out"),
        "/bin/sh: 1: /srv/b: Operation not permitted\nroot"
    );
    // Both were altered, but logging in needs su.
    assert_refused("/usr/bin/yes");
    sh("su --version");
    assert!(daemon_log().contains("allows /usr/bin/su unverified"));
    sh(&format!("diff -r {STORE} /root/as-damaged"));
}

pub(super) fn everyone_is_told() {
    binauth!("status")
        .says("fallback")
        .says("binauth init --reset");
    binauth!("doctor").exits(1).says("binauth init --reset");
    assert_eq!(metric("binauth_fallback"), 1.0);
    ssh_login()
        .says("fallback policy")
        .says("binauth init --reset");
}

pub(super) fn only_the_mode_can_change() {
    binauth!("enroll", APP)
        .exits(1)
        .says("binauth init --reset");
    let backup = digest(BACKUP);
    binauth!("backup", BACKUP).exits(1).says("fallback");
    assert_eq!(digest(BACKUP), backup);
    let _enforce = auditing();
    assert_runs(APP);
}

pub(super) fn reset_and_restore_mend_it_with_no_gap() {
    binauth!("init").exits(3).says("binauth init --reset");
    sh("cat /root/yes >/usr/bin/yes");
    assert_enforcing();
    let intrude = || {
        assert_refused("/srv/b");
        sleep(Duration::from_millis(50));
    };
    repeating(intrude, || {
        binauth!("init", "--reset").succeeds().says("/usr/bin/su");
        assert_eq!(status()["enforcing"], true);
        sh(&format!(
            "diff -r {STORE}.damaged-* /root/as-damaged
            cat /root/su >/usr/bin/su
            binauth restore {BACKUP}"
        ));
    });
    assert_stored_policy_in_force();
    assert_eq!(status()["warnings"], json!([]));
    assert_eq!(status()["tpm_key"], true);
    assert_eq!(metric("binauth_fallback"), 0.0);
    assert!(!fs::exists(NOTICE).unwrap());
}

pub(super) fn a_late_tpm_ends_the_fallback_by_itself() {
    boot_after("mv /dev/tpmrm0 /dev/late");
    assert_fallback_in_force("no TPM 2.0");
    sh("mv /dev/late /dev/tpmrm0");
    wait_until("the stored policy is back", || {
        assert_refused("/srv/b");
        try_run(APP).is_ok() && binauth!("status").code == Some(0)
    });
    assert_stored_policy_in_force();
}

pub(super) fn a_roll_back_falls_back_until_it_is_accepted() {
    enter_test_directory();
    let program = PROGRAM.enrolled("revoked");
    sh(&format!("cp -a {STORE} old"));
    binauth!("revoke", program).succeeds();
    boot_after(&format!("rm -r {STORE}; mv old {STORE}"));
    assert_fallback_in_force("binauth init --accept-store");
    assert_refused(program);

    binauth!("init", "--accept-store").succeeds();
    assert_stored_policy_in_force();
    assert_runs(program);
}

pub(super) fn a_lost_key_falls_back_in_the_stored_mode() {
    let _enforce = auditing();
    boot_after("mv /etc/binauth/key /root/key");
    let fallback = status();
    assert!(
        fallback["fallback"] == true && fallback["mode"] == "audit",
        "{fallback}"
    );
    assert_runs(APP);
    binauth!("mode", "enforce").succeeds();
    assert_fallback_in_force("cannot use the host key");

    sh("mv /root/key /etc/binauth/key; binauth init");
    assert_eq!(status()["fallback"], false);
    assert_eq!(explained(APP), "enrolled");
}
