//! The initramfs hook.

use std::fs;

use super::list::entries;
use crate::support::*;

/// systemd runs it before any unit.
const GENERATOR: &str = "/etc/systemd/system-generators/probe";

pub(super) fn make_an_initramfs() {
    PROGRAM.enrolled("/srv/a");
    PROGRAM.unenrolled("/srv/b");
    write_executable(
        GENERATOR,
        b"#!/bin/sh\n{ /srv/a; /srv/b; echo $?; } >>/run/probed\n",
    );
    enroll(GENERATOR);
    sh("printf '[attestation]\\nmeasure = true\\n' >/etc/binauth/conf.d/measure.toml
        binauth rekey
        printf '%s\\n' MODULES=list COMPRESSLEVEL=1 RESUME=none BINAUTH_EARLY=y >/etc/initramfs-tools/conf.d/test
        printf '%s\\n' virtio_pci virtio_blk crc32c_generic ext4 >>/etc/initramfs-tools/modules
        sh /share/use-repository
        apt-get install --yes linux-image-$(uname -r)
        cp /boot/initrd.img-* /share/initrd.img");
}

pub(super) fn enforcement_precedes_init() {
    assert_eq!(
        fs::read_to_string("/run/probed").unwrap(),
        format!("{A}\n126\n")
    );
    assert_healthy();
    assert_enforcing();
    let entries = entries();
    assert!(entries.iter().any(|entry| entry["path"] == GENERATOR));
    assert!(entries.iter().any(|entry| entry["hook"] == "module"));
}

pub(super) fn the_boot_switch_holds_from_the_start() {
    assert_eq!(
        fs::read_to_string("/run/probed").unwrap(),
        format!("{A}\n{B}\n0\n")
    );
    assert_healthy();
}
