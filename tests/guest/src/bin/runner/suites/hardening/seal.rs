//! `sealed = true`. The key is in the guest only because the tests are.

use std::{ffi::CString, fs};

use crate::support::*;

const SEALED: &str = "/etc/binauth/conf.d/sealed.toml";
const DAEMON: &str = "$(systemctl show --property=MainPID --value binauthd)";

pub(super) fn pinned_map() -> CString {
    CString::new(sh("ls /sys/fs/bpf/binauth/cache-*/binauth_cache")).unwrap()
}

/// Each is harmless, or mended by the restart that follows.
fn attempts() -> Vec<(&'static str, bool)> {
    let map = pinned_map();
    let memory = format!("true </proc/{DAEMON}/mem");
    let commands = [
        ("read the key", "cat /etc/binauth/key/host.key >/dev/null"),
        (
            "link the key",
            "ln /etc/binauth/key/host.key /root/key; rm /root/key || true",
        ),
        ("expose the key", "chmod 600 /etc/binauth/key/host.key"),
        ("write the store", "true >>/var/lib/binauth/store/snapshot"),
        (
            "move the store",
            "cd /var/lib/binauth; mv store away; mv away store",
        ),
        ("read the daemon's memory", &memory),
        ("read the kernel's memory", "true </proc/kcore"),
        ("unpin a hook", "rm /sys/fs/bpf/binauth/hooks-*/*-mmap_file"),
    ];
    let mut outcomes =
        Vec::from_iter(commands.map(|(name, command)| (name, try_sh(command).code == Some(0))));
    outcomes.push(("open a map", open_pinned_map(&map).is_ok()));
    outcomes.push(("load a kprobe", load_bpf_program(KPROBE).is_ok()));
    let unmount = "systemctl stop binauthd; trap 'systemctl start binauthd' EXIT
        umount /sys/fs/bpf; mount -t bpf bpf /sys/fs/bpf";
    outcomes.push(("unmount the pins", try_sh(unmount).code == Some(0)));
    outcomes
}

fn signed_request(signer: &str) -> String {
    sh(&format!(
        "cd /pki; binauth unseal --for 1h >request; binauth sign request --key {signer}.key --cert {signer}.pem"
    ));
    "/pki/request.p7s".into()
}

pub(super) fn unseal() {
    binauth!("unseal", signed_request("operator")).succeeds();
}

pub(super) fn root_can_undo_everything_until_the_host_is_sealed() {
    assert_eq!(attempts().into_iter().find(|(_, works)| !works), None);
    sh(&format!(
        "{PKI}\nmkdir /pki; cd /pki; authority root; signer operator root; signer stranger root"
    ));
    fs::write(SEALED, "[profile.host]\nsealed = true").unwrap();
    binauth!("reload").exits(1).says("trust add --for bundles");
    binauth!("trust", "add", "--for", "bundles", "/pki/operator.pem").succeeds();
    binauth!("reload").succeeds();

    assert_eq!(attempts().into_iter().find(|(_, works)| *works), None);
    for command in [
        "umount --lazy /sys",
        "unshare --mount --propagation=unchanged umount /sys/fs/bpf",
    ] {
        try_sh(command).fails().says("must be superuser");
    }
    // A sandbox may still drop its own copy.
    sh("unshare --mount umount --lazy /sys");
    assert_eq!(
        event_for("/etc/binauth/key/host.key", "open")["reason"],
        "sealed"
    );
    assert_eq!(status()["sealed"], true);
    assert_enforcing();
    binauth!("doctor").exits(1).says("lockdown=integrity");
}

pub(super) fn only_a_signature_changes_a_sealed_host() {
    enter_test_directory();
    let b = PROGRAM.unenrolled("b");
    for command in ["enroll b", "mode audit", "revoke /usr/bin/sort", "rekey"] {
        try_sh(&format!("binauth {command}"))
            .exits(1)
            .says("sealed");
    }
    fs::remove_file(SEALED).unwrap();
    binauth!("reload").exits(1).says("sealed");
    sh("systemctl stop binauthd");
    try_sh("binauthd --detach").fails().says("sealed");
    let disguised = |disguise: &str| {
        try_sh(&format!(
            "unshare --mount sh -ec '{disguise}; timeout 100 binauthd'"
        ))
    };
    disguised("echo binauth=audit >line; mount --bind line /proc/cmdline")
        .exits(3)
        .says("not the kernel's");
    try_sh("unshare --mount sh -ec 'mount -t tmpfs none /var/lib/binauth; binauthd --detach'")
        .fails()
        .says("sealed");

    binauth!("check", b).exits(1);
    sh(RESTART);
    assert_eq!(status()["sealed"], true);
    fs::write(SEALED, "[profile.host]\nsealed = true").unwrap();
    binauth!("unseal", signed_request("stranger"))
        .exits(1)
        .says("the seal stays");

    // A new daemon, enrolled under a lifted seal, takes over under the whole one.
    unseal();
    sh(
        "cp /usr/sbin/binauthd new; echo >>new; sha256sum new | sed 's|new$|/usr/sbin/binauthd|' >list",
    );
    try_sh("binauth import --format sha256sum list").says("Added 1");
    binauth!("seal").succeeds();
    binauth!("unseal", "/pki/request.p7s").exits(1);
    sh("mv new /usr/sbin/binauthd");
    sh(RESTART);
    assert_eq!((&status()["sealed"], program_sets()), (&true.into(), 1));
    assert!(fs::read("/etc/binauth/key/host.key").is_err());
    assert_refused(b);
}

pub(super) fn the_boot_switch_lifts_the_seal() {
    assert_eq!(status()["sealed"], false);
    fs::remove_file(SEALED).unwrap();
    binauth!("reload").succeeds();
    assert_runs(PROGRAM.enrolled("/srv/a"));
    fs::read("/etc/binauth/key/host.key").unwrap();
}
