//! The stored policy is good, and something around it is not.

use serde_json::json;

use super::*;

pub(super) fn a_stopped_daemon_is_explained() {
    let _start = Afterwards(RESTART);
    let refusals = events().len();
    sh("systemctl stop binauthd");
    user_sh("binauth status")
        .exits(3)
        .says("it was stopped")
        .says("still enforcing");
    binauth!("doctor").exits(1).says("still enforcing");
    sh(FORGET_THE_BOOT);
    assert_eq!(
        binauth!("status", "--json").exits(3).json()["enforcing"],
        false
    );

    sh("systemctl start binauthd; systemctl stop binauthd");
    assert_eq!(
        binauth!("status", "--json").exits(3).json()["enforcing"],
        true
    );
    sh("systemctl start binauthd");
    assert_eq!(events().len(), refusals, "asking is no refusal to report");
}

pub(super) fn a_key_that_users_can_read() {
    boot_after(&format!("chmod 644 {KEY}"));
    assert_stored_policy_in_force();
    assert_warns("binauth rekey");
    assert_eq!(sh(&format!("stat -c %a {KEY}")), "600");
}

pub(super) fn a_typo_with_no_accepted_copy() {
    let _mend = Afterwards("rm /etc/binauth/conf.d/[ab].toml; binauth reload");
    boot_after(
        r#"rm /var/lib/binauth/accepted-config.toml
        echo 'cash = false' >/etc/binauth/conf.d/a.toml
        echo 'profile.host.raw_memory = "closed"' >/etc/binauth/conf.d/b.toml"#,
    );
    assert_stored_policy_in_force();
    assert_warns("a.toml:1");
    assert_eq!(status()["profiles"][0]["raw_memory"], "closed");
}

const UNMOUNT: &str = "systemctl stop binauthd; umount /var/lib/binauth; systemctl start binauthd";

pub(super) fn a_read_only_store() {
    enter_test_directory();
    let _restore = Afterwards(UNMOUNT);
    boot_after("mount --bind -o ro /var/lib/binauth /var/lib/binauth");
    assert_stored_policy_in_force();
    assert_warns("Read-only file system");
    binauth!("enroll", PROGRAM.unenrolled("new"))
        .exits(3)
        .says("Read-only file system");
    assert_refused("new");
}

pub(super) fn a_full_disk_with_a_damaged_copy() {
    enter_test_directory();
    let _restore = Afterwards(UNMOUNT);
    boot_after(&format!(
        "truncate -s 24M disk; mkfs.ext4 -q -m 0 -d /var/lib/binauth disk
        mount -o loop disk /var/lib/binauth
        printf junk | dd of={STORE}/snapshot seek=100 bs=1 conv=notrunc status=none
        for attempt in 1 2; do cat /dev/zero >>/var/lib/binauth/filler || sync; done"
    ));
    assert_stored_policy_in_force();
    assert_warns("No space left");
    PROGRAM.unenrolled("new");
    binauth!("enroll", "new").exits(3).says("No space left");
    sh("systemctl stop binauthd");
    binauth!("init", "--reset")
        .exits(1)
        .says("the store is sound");

    sh("systemctl start binauthd; rm /var/lib/binauth/filler");
    enroll("new");
    boot_after("");
    assert_stored_policy_in_force();
    assert_eq!(status()["warnings"], json!([]));
    assert_eq!(try_run("new").as_deref(), Ok(B));
}
