//! The stored policy is good, and something around it is not.

use serde_json::json;

use super::*;

const UNMOUNT: &str = "systemctl stop binauthd; umount /var/lib/binauth; systemctl start binauthd";

pub(super) fn a_stopped_daemon_is_explained() {
    let refusals = events().len();
    let start = Afterwards("systemctl start binauthd");
    sh("systemctl stop binauthd");
    user_sh("binauth status")
        .exits(3)
        .says("it was stopped")
        .says("still enforcing");
    let outage = binauth!("status", "--json").exits(3).json();
    assert_eq!(outage["enforcing"], true);
    binauth!("doctor").exits(1).says("still enforcing");
    drop(start);
    assert_eq!(events().len(), refusals, "asking is no refusal to report");
}

/// All at once, as each start is slow to emulate.
pub(super) fn a_readable_key_a_typo_and_a_read_only_store() {
    enter_test_directory();
    let _restore = Afterwards(UNMOUNT);
    let _mend = Afterwards("rm /etc/binauth/conf.d/[ab].toml");
    boot_after(&format!(
        r#"chmod 644 {KEY}
        rm /var/lib/binauth/accepted-config.toml
        echo 'cash = false' >/etc/binauth/conf.d/a.toml
        echo 'profile.host.raw_memory = "closed"' >/etc/binauth/conf.d/b.toml
        mount --bind -o ro /var/lib/binauth /var/lib/binauth"#
    ));
    assert_stored_policy_in_force();
    for warning in ["binauth rekey", "a.toml:1", "Read-only file system"] {
        assert_warns(warning);
    }
    assert_eq!(sh(&format!("stat -c %a {KEY}")), "600");
    assert_eq!(status()["profiles"][0]["raw_memory"], "closed");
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
        {FILL_THE_DISK}"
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
