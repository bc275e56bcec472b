//! An enforcing host goes from Linux 6.12 to the newest, by apt and a reboot.

use std::fs;

use super::super::workloads::{IMAGE, PODMAN_RUN};
use crate::support::*;

/// Tries A and B from as early in each boot as it can, until the power goes.
const PROBE_UNIT: &str = "[Unit]
DefaultDependencies=no
After=binauthd.service
Before=sysinit.target

[Service]
ExecStart=/bin/sh -c 'while :; do echo $$(uname -r) $$(/srv/a; /srv/b 2>&1) >>/srv/probed; sleep 2; done'

[Install]
WantedBy=sysinit.target
";

pub(super) fn start_a_container_and_a_probe() {
    assert!(sh("uname -r").starts_with("6.12."));
    PROGRAM.enrolled("/srv/a");
    PROGRAM.unenrolled("/srv/b");
    let container_unit = format!(
        "[Service]
Type=notify
NotifyAccess=all
ExecStart={PODMAN_RUN} --sdnotify=conmon --replace --name=web --stop-signal=KILL {IMAGE} tail -f /dev/null

[Install]
WantedBy=multi-user.target
"
    );
    fs::write("/etc/systemd/system/web.service", container_unit).unwrap();
    fs::write("/etc/systemd/system/probe.service", PROBE_UNIT).unwrap();
    sh("systemctl enable --now probe web");
    assert_the_container_is_confined();
}

pub(super) fn apt_installs_the_newest_kernel() {
    let started = || sh("podman inspect --format={{.State.StartedAt}} web");
    let before = started();
    sh(
        "printf '%s\\n' MODULES=list COMPRESSLEVEL=1 RESUME=none >/etc/initramfs-tools/conf.d/quick
        printf '%s\\n' virtio_pci virtio_blk ext4 >>/etc/initramfs-tools/modules
        sh /share/use-repository
        apt-get install --yes linux-image-$(cat /share/release)
        binauth doctor --kernel $(cat /share/release)
        cp /boot/vmlinuz-$(cat /share/release) /share/vmlinuz
        cp /boot/initrd.img-$(cat /share/release) /share/initrd.img",
    );
    assert_the_container_is_confined();
    assert_eq!(started(), before);
}

pub(super) fn the_new_kernel_runs_the_container_and_nothing_unenrolled() {
    let release = sh("uname -r");
    assert_eq!(release, sh("cat /share/release"));
    assert!(!release.starts_with("6."), "{release}");
    sh("test -d /run/initramfs");
    assert_healthy();
    assert_enforcing();
    assert_the_container_is_confined();

    let probed = sh("systemctl stop probe; cat /srv/probed");
    assert!(
        probed.starts_with("6.12.") && probed.contains(&release),
        "{probed}"
    );
    assert!(!probed.contains(B), "{probed}");
    // Stopping the probe may cut the last try of a boot short.
    for kernel in ["6.12.", &release] {
        let first = probed
            .lines()
            .find(|line| line.starts_with(kernel))
            .unwrap();
        assert!(
            first.contains(A) && first.ends_with("/srv/b: Operation not permitted"),
            "{first}"
        );
    }
}

#[track_caller]
fn assert_the_container_is_confined() {
    let script = "a; tail -c +2 /b.data >/tmp/b; chmod +x /tmp/b; /tmp/b";
    let finished = try_sh(&format!("podman exec web sh -c '{script}'"));
    finished.exits(126).says("/tmp/b: Operation not permitted");
    assert_eq!(finished.stdout.trim_end(), A);
}
