//! libc, systemd, binauth and a kernel, repacked by fixtures/core.sh.

use std::{
    fs,
    os::unix::{fs::MetadataExt, process::CommandExt},
    process::Command,
};

use rustix::process::{Pid, Signal, kill_process_group};

use super::{records_of, without_refusal};
use crate::support::*;

/// Installing a kernel rewrites or removes it.
const UNFIT: &str = "/run/binauth/unfit-kernels/$(uname -r)";

fn libc() -> String {
    format!("{LIBRARIES}/libc.so.6")
}

pub(super) fn p6_kill_dpkg_while_it_replaces_libc() {
    sh("sh /share/use-repository; cp /share/libc6.deb /root");
    let inode = || fs::metadata(libc()).unwrap().ino();
    let old = inode();
    let mut apt = Command::new("apt-get")
        // With a terminal of its own, dpkg would leave the process group.
        .args([
            "install",
            "--yes",
            "-o",
            "Dpkg::Use-Pty=0",
            "/root/libc6.deb",
        ])
        .process_group(0)
        .spawn()
        .unwrap();
    while inode() == old {
        assert_eq!(
            apt.try_wait().unwrap(),
            None,
            "apt ended before it replaced libc"
        );
    }
    kill_process_group(Pid::from_child(&apt), Signal::KILL).unwrap();
    apt.wait().unwrap();
    assert_ne!(
        sh("sync; dpkg-query --show --showformat='${db:Status-Status}' libc6"),
        "installed"
    );
    crate::cut_power();
}

pub(super) fn p6_the_upgrade_completes_after_the_reset() {
    assert_healthy();
    assert_enforcing();
    assert_eq!(sh(&format!("tail -c6 {}", libc())), "+test1");
    // A package that was not fully unpacked has to be unpacked again, with or without binauth.
    without_refusal(
        "dpkg --configure -a && [ -z \"$(dpkg --audit)\" ] || apt-get install --yes --reinstall /root/libc6.deb",
    )
    .succeeds();
    assert_eq!(sh("dpkg --audit"), "");
    assert_only_version("libc6", "%2Btest1?");
}

pub(super) fn p7_core_packages_upgrade_and_a_kernel_installs() {
    enter_test_directory();
    sh("dpkg-deb --raw-extract /share/binauth.deb binauth
        printf x | tee -a binauth/usr/bin/binauth >>binauth/usr/sbin/binauthd
        rm binauth/DEBIAN/md5sums
        sed -i '/^Version:/s/$/+test1/' binauth/DEBIAN/control
        dpkg-deb -Znone --build binauth
        printf '%s\\n' MODULES=list COMPRESSLEVEL=1 RESUME=none >/etc/initramfs-tools/conf.d/quick
        printf '%s\\n' virtio_pci virtio_blk crc32c ext4 >>/etc/initramfs-tools/modules");
    sh(&format!("mkdir -p $(dirname {UNFIT}); echo stale >{UNFIT}"));
    without_refusal(
        "apt-get install --yes libc6 systemd systemd-sysv udev libpam-systemd ./binauth.deb questions linux-image-$(uname -r)",
    )
    .succeeds();
    for (package, version) in [
        ("libc6", "%2Btest2?"),
        ("systemd", "%2Btest1?"),
        ("binauth", "%2Btest1?"),
    ] {
        assert_only_version(package, version);
    }
    sh(&format!(
        "test ! -e {UNFIT}; binauth doctor --kernel $(uname -r)"
    ));
    assert_eq!(sh("tail -c6 /proc/1/exe"), "+test1");
    let first_run = sh("head -n1 /var/log/questions");
    assert!(
        first_run.contains("/questions.config."),
        "debconf did not preconfigure: {first_run}"
    );
    without_refusal("apt-get remove --yes questions").succeeds();
    sh("cp /boot/initrd.img-* /share/initrd.img");
}

pub(super) fn p4_an_incomplete_initramfs_is_never_installed() {
    let _remove = Afterwards("rm /usr/share/initramfs-tools/hooks/0-test");
    let b = PROGRAM.unenrolled("/var/tmp/b");
    let hook = "/usr/share/initramfs-tools/hooks/0-test";
    let script = format!(
        "#!/bin/sh\n[ \"$1\" = prereqs ] && exit\n. /usr/share/initramfs-tools/hook-functions\ncopy_exec {b} /bin\n"
    );
    write_executable(hook, script.as_bytes());
    enroll(hook);
    try_sh("update-initramfs -u")
        .fails()
        .says("binauth explain /var/tmp/b");
    sh("cmp /boot/initrd.img-* /share/initrd.img");
    assert_refused(b);
}

pub(super) fn p4_the_new_initramfs_boots() {
    sh("test -d /run/initramfs");
    assert_healthy();
    assert_enforcing();
    let records = binauth!("list", "--json").succeeds().json_lines();
    assert_eq!(
        records.iter().find(|record| record["state"] != "current"),
        None
    );
}

pub(super) fn p7_a_late_purge_runs_its_script() {
    without_refusal("apt-get purge --yes questions").succeeds();
    assert_eq!(sh("tail -n2 /var/log/questions"), "remove\npurge");
    assert_eq!(records_of("pkg:deb/debian/questions").len(), 0);
}

#[track_caller]
fn assert_only_version(package: &str, version_end: &str) {
    let records = records_of(&format!("pkg:deb/debian/{package}"));
    assert!(!records.is_empty());
    for record in records {
        assert!(
            record["id"].as_str().unwrap().contains(version_end) && record["state"] == "current",
            "{record}"
        );
    }
}
