//! The initramfs hook.

use std::fs;

use serde_json::Value;

use super::list::{NONCE, entries};
use crate::support::*;

/// systemd runs it before any unit.
const GENERATOR: &str = "/etc/systemd/system-generators/probe";

pub(super) fn make_an_initramfs() {
    PROGRAM.enrolled("/srv/a");
    PROGRAM.unenrolled("/srv/b");
    PROGRAM.unenrolled("/srv/work/b");
    write_executable(
        GENERATOR,
        b"#!/bin/sh\n{ /srv/a; /srv/b; echo $?; /srv/work/b; } >>/run/probed\n",
    );
    enroll(GENERATOR);
    sh("printf '%s\\n' attestation.measure=true 'profile.host.workspaces=[\"/srv/work\"]' \
            >/etc/binauth/conf.d/early.toml
        binauth reload
        binauth rekey
        printf '%s\\n' MODULES=list COMPRESSLEVEL=1 RESUME=none BINAUTH_EARLY=y >/etc/initramfs-tools/conf.d/test
        printf '%s\\n' virtio_pci virtio_blk crc32c ext4 >>/etc/initramfs-tools/modules
        sh /share/use-repository
        apt-get install --yes linux-image-$(uname -r)
        cp /boot/initrd.img-* /share/initrd.img");
}

pub(super) fn enforcement_precedes_init() {
    assert_eq!(
        fs::read_to_string("/run/probed").unwrap(),
        format!("{A}\n126\n{B}\n")
    );
    assert_healthy();
    assert_enforcing();
}

pub(super) fn the_whole_boot_is_attested() {
    enter_test_directory();
    let entries = entries();
    assert!(entries.iter().any(|entry| entry["path"] == GENERATOR));
    // The initramfs lacks it, so it was loaded to mount /share.
    let modules = Vec::from_iter(entries.iter().filter(|entry| entry["hook"] == "module"));
    let is_9p = |entry: &&Value| entry["path"].to_string().contains("/9p.ko");
    assert!(modules.iter().any(is_9p), "{modules:#?}");

    sh(&format!(
        "binauth attest key >key.pem; binauth backup backup
        binauth attest --json --nonce {NONCE} >report"
    ));
    let verify = "binauth attest verify --json report --key key.pem --backup backup --nonce";
    let difference = try_sh(&format!("{verify} {NONCE}")).exits(1).json();
    assert_eq!(difference["path"], "/srv/work/b");
    let hasty = try_sh(&format!("{verify} {NONCE} --max-delay 1s"));
    assert_eq!(hasty.exits(1).json_lines()[0]["difference"], "late-start");
    let stale = try_sh(&format!("{verify} {}", NONCE.replace('0', "1")));
    stale.exits(1).says("another nonce");
}

pub(super) fn a_missing_init_is_left_to_the_initramfs() {
    assert_the_boot_began_open();
    assert_enforcing();
}

pub(super) fn the_boot_switch_holds_from_the_start() {
    assert_the_boot_began_open();
}

#[track_caller]
fn assert_the_boot_began_open() {
    assert_eq!(
        fs::read_to_string("/run/probed").unwrap(),
        format!("{A}\n{B}\n0\n{B}\n")
    );
    assert_healthy();
}
