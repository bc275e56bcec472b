//! Kernels that binauth does not know. To play one, the daemon is shown BTF in which a hook's name
//! leads to another hook, so that the real verifier objects, or the real kernel never calls.

use std::fs;

use serde_json::{Value, json};

use super::*;

const BTF: &str = "/sys/kernel/btf/vmlinux";

/// Starts nothing. Until the result is dropped, programs for `hook` go to `other`, which must not
/// have the shorter name.
fn mislead(hook: &str, other: &str, settings: &str) -> Afterwards {
    let mut btf = fs::read(BTF).unwrap();
    for (from, to) in [(hook, "gone"), (other, hook)] {
        let from = format!("\0bpf_lsm_{from}\0");
        let mut names = btf.windows(from.len());
        let at = names.position(|name| name == from.as_bytes()).unwrap();
        let to = format!("\0bpf_lsm_{to}\0");
        btf[at..at + to.len()].copy_from_slice(to.as_bytes());
    }
    fs::write("/run/btf", btf).unwrap();
    fs::write("/etc/binauth/conf.d/test.toml", settings).unwrap();
    sh(&format!("{FORGET_THE_BOOT}; mount --bind /run/btf {BTF}"));
    Afterwards(
        "systemctl stop binauthd; umount -q /sys/kernel/btf/vmlinux || true
        rm -f /etc/binauth/conf.d/test.toml /run/binauth/held
        systemctl reset-failed; systemctl start binauthd",
    )
}

#[track_caller]
fn assert_only_failure(group: &str, cause: &str) {
    assert_stored_policy_in_force();
    let groups = status()["hook_groups"].as_array().unwrap().clone();
    let failed: Vec<&Value> = groups.iter().filter(|it| it["ok"] != true).collect();
    assert!(
        failed.len() == 1 && failed[0]["name"] == group,
        "{groups:?}"
    );
    assert_warns(cause);
    binauth!("status").says(&format!("{group} (FAILED)"));
    assert_eq!(
        metric(&format!(r#"binauth_hook_group_ok{{group="{group}"}}"#)),
        0.0
    );
    assert_eq!(metric(r#"binauth_hook_group_ok{group="kernel"}"#), 1.0);
}

pub(super) fn a_rejected_group_leaves_the_rest_working() {
    let settings = "[profile.host]\nmemory = 'no-new-code'\nraw_memory = 'closed'";
    let _mend = mislead("task_prctl", "secmark_refcount_inc", settings);
    sh("systemctl start binauthd");
    assert_only_failure("memory", "verifier rejected the hook task_prctl");
    assert_eq!(ask_for_a_port(), Some(Err(rustix::io::Errno::PERM)));
    binauth!("doctor")
        .exits(1)
        .says("`memory` cannot be attached");
    binauth!("reload")
        .exits(1)
        .says("`memory` are not attached");
}

pub(super) fn a_group_that_sees_nothing_fails_its_self_test() {
    let _mend = mislead(
        "locked_down",
        "secmark_relabel_packet",
        "profile.host.raw_memory = 'closed'",
    );
    sh("systemctl start binauthd");
    assert_only_failure("raw_memory", "failed their self-test");
}

pub(super) fn a_rejected_core_is_named_in_a_sentence() {
    let verifier = |doctor: &Finished| {
        let mut checks = doctor.json_lines().into_iter();
        checks.find(|check| check["check"] == "verifier").unwrap()
    };
    assert_eq!(
        verifier(binauth!("doctor", "--json").succeeds())["ok"],
        true
    );

    let _mend = mislead("mmap_file", "task_getioprio", "");
    try_sh("systemctl start binauthd").fails();
    let cause = "the kernel's verifier rejected the hook mmap_file";
    binauth!("status")
        .exits(3)
        .says(cause)
        .says("NOT enforcing");
    let check = verifier(binauth!("doctor", "--json").exits(1));
    let detail = check["detail"].as_str().unwrap();
    assert!(detail.contains(cause) && !detail.contains('\n'), "{check}");
    assert_eq!(try_run(PROGRAM.unenrolled("/srv/b")).as_deref(), Ok(B));
    // Only a boot is held.
    sh("systemctl is-active multi-user.target");

    // In a held boot the daemon waits for the kernel to be mended.
    sh("touch /run/binauth/held; systemctl start binauthd");
    binauth!("status").exits(1).says(cause).says("is held");
    assert!(sh("binauth hook boot").starts_with("hold"));
    sh(&format!("umount {BTF}"));
    wait_until("the boot may go on", || {
        sh("binauth hook boot") == "continue"
    });
    assert_stored_policy_in_force();
}

pub(super) fn installing_a_kernel_checks_it() {
    let _remove = Afterwards("rm -f /boot/*-9.9.9");
    let install = || try_sh("run-parts --exit-on-error --arg=9.9.9 /etc/kernel/postinst.d");
    sh(r#"cp /share/vmlinuz /boot/vmlinuz-9.9.9
        printf 'CONFIG_%s=y\n' BPF_LSM DEBUG_INFO_BTF IMA SECURITYFS TASK_XACCT >/boot/config-9.9.9
        printf '%s\n' 'CONFIG_IMA_DEFAULT_HASH="sha256"' 'CONFIG_LSM="yama"' >>/boot/config-9.9.9"#);
    install()
        .succeeds()
        .says("kernel 9.9.9")
        .says("lsm=yama,bpf");
    assert_warns("kernel 9.9.9");

    sh("sed -i s/yama/yama,bpf/ /boot/config-9.9.9");
    assert_eq!(install().succeeds().stderr, "");
    assert_eq!(status()["warnings"], json!([]));

    sh("cp /usr/bin/id /boot/vmlinuz-9.9.9");
    binauth!("doctor", "--kernel", "9.9.9")
        .exits(1)
        .says("has no BTF");
    install().succeeds().says("has no BTF");
    sh("rm /boot/vmlinuz-9.9.9");
    assert_eq!(status()["warnings"], json!([]));
}
