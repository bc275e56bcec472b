//! DKMS, kdump and dracut.

use std::fs::File;

use rustix::io::Errno;

use super::{paths, records_of, without_refusal};
use crate::support::*;

const CHECK_THE_KERNEL: &str = "[profile.host]\nkernel = 'enrolled'";

/// DKMS asks for headers, though this module's build is only a copy.
pub(super) fn lay_the_kernel_out() {
    sh(r#"release=$(uname -r)
        mkdir -p /lib/modules/$release/build/include /usr/src/net-1.0
        touch /usr/src/net-1.0/Makefile
        touch /lib/modules/$release/modules.order /lib/modules/$release/modules.builtin
        depmod 2>/dev/null
        cp /share/vmlinuz /boot/vmlinuz-$release; binauth enroll /boot/vmlinuz-$release
        printf 'CONFIG_RD_%s=y\n' GZIP ZSTD >/boot/config-$release
        printf '%s\n' PACKAGE_NAME=net PACKAGE_VERSION=1.0 BUILT_MODULE_NAME=dummy AUTOINSTALL=yes \
            DEST_MODULE_LOCATION=/updates 'MAKE="cp /share/dummy.ko ."' >/usr/src/net-1.0/dkms.conf"#);
}

pub(super) fn dkms_modules_load_until_they_change() {
    let _checked = configured(CHECK_THE_KERNEL);
    let modules = || records_of("pkg:generic/dkms/net@1.0");
    sh("echo 'post_transaction=\"touch /srv/own\"' >/etc/dkms/framework.conf.d/own.conf");
    without_refusal("dkms install net/1.0; modprobe dummy; rmmod dummy; rm /srv/own").succeeds();
    assert_eq!(
        paths(&modules()),
        [sh("realpath $(modinfo --filename dummy)")]
    );
    try_sh("insmod /share/dummy.ko")
        .fails()
        .says("not permitted");
    sh("dkms uninstall net/1.0; depmod 2>/dev/null");
    assert_eq!(modules().len(), 0);

    // As a kernel's package does it, and then the end of the transaction.
    sh(
        "/etc/kernel/postinst.d/dkms $(uname -r); binauth hook settle dpkg; modprobe dummy; rmmod dummy",
    );
    sh("echo >>$(modinfo --filename dummy); binauth hook settle dpkg");
    try_sh("modprobe dummy").fails().says("not permitted");
}

pub(super) fn kdumps_initramfs_is_enrolled_as_it_is_made() {
    let _checked = configured(CHECK_THE_KERNEL);
    without_refusal("systemctl start kdump-tools").succeeds();
    assert_eq!(sh("cat /sys/kernel/kexec_crash_loaded"), "1");
    let load = || {
        let open = |name| File::open(format!("/var/lib/kdump/{name}")).unwrap();
        load_kexec_files(&open("vmlinuz"), &open("initrd.img"))
    };
    assert_eq!(load(), Ok(()));
    sh("echo >>/var/lib/kdump/initrd.img; binauth hook settle dpkg");
    assert_eq!(load(), Err(Errno::PERM));
}

pub(super) fn dracut_never_writes_an_incomplete_image() {
    enter_test_directory();
    sh("cp /usr/bin/curl extra; echo >>extra");
    let dracut = "dracut --force --no-kernel --no-compress --no-hostonly --nostrip --nohardlink \
        --modules bash --install $PWD/extra image $(uname -r)";
    sh("echo old >image");
    try_sh(dracut).fails().says("binauth explain /srv/");
    assert_eq!(sh("cat image"), "old");
    enroll("extra");
    without_refusal(dracut).succeeds();
    try_sh("cpio --list <image").succeeds().says("libcurl");
}
