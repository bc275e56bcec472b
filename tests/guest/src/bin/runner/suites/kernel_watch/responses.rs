//! What follows from a finding.

use std::{
    fs::{self, File},
    thread,
    time::Duration,
};

use rustix::{
    io::Errno,
    system::{delete_module, finit_module, init_module},
};

use super::{checks::*, memory::*};
use crate::support::*;

pub(super) fn a_finding_is_told_everywhere_and_addresses_only_to_root() {
    let found = findings();
    let address = format!("{:x}", symbol("linux_banner") + 3);
    assert!(
        found
            .iter()
            .any(|it| it["address"] == format!("0x{address}"))
    );
    assert_eq!(metric("binauth_kernel_findings"), found.len() as f64);
    let events = binauth!("events", "--json", "--reason", "kernel-modified").json_lines();
    let told: Vec<_> = events.iter().map(|it| it["finding"].clone()).collect();
    assert_eq!(in_brief(&told), in_brief(&found));

    let (status, list) = (user_sh("binauth status").stdout, binauth!("attest").stdout);
    assert!(
        status.contains("the running kernel has been modified"),
        "{status}"
    );
    assert!(
        list.contains("kernel-modified: read-only-data: linux_banner+0x3"),
        "{list}"
    );
    let log = daemon_log();
    assert!(
        log.contains("detected read-only-data: linux_banner+0x3"),
        "{log}"
    );
    for text in [status, list, log, sh("binauth events --json")] {
        assert!(!text.contains(&address), "{text}");
    }
    user_sh("binauth kernel check").fails().says("root");
}

/// A module as a file and as a buffer, a kernel, and a tracing program.
fn ways_in() -> [Result<(), Errno>; 4] {
    let open = |path| File::open(path).unwrap();
    let unload = |()| delete_module(c"dummy", 0);
    [
        finit_module(open("/srv/dummy.ko"), c"", 0).and_then(unload),
        init_module(&fs::read("/srv/dummy.ko").unwrap(), c"").and_then(unload),
        load_kexec_files(&open("/srv/vmlinuz"), &open("/srv/initrd")),
        load_bpf_program(KPROBE),
    ]
}

pub(super) fn a_restart_keeps_the_baseline_and_a_lock_lasts() {
    let known = findings().len();
    sh("rmmod dummy; cd /srv; cp /share/vmlinuz .; echo >initrd; binauth enroll vmlinuz initrd");
    assert_eq!(ways_in(), [Ok(()); 4]);
    let locking = configured("kernel_watch.on_change = 'lock'");
    sh("systemctl stop binauthd");
    let change = changed(&[flipped(symbol("linux_banner") + 5)]);
    sh(RESTART);
    assert_eq!(status()["kernel_findings"], known);
    assert_eq!(
        in_brief(&findings()[known..]),
        ["read-only-data linux_banner+5"]
    );
    drop(change);

    assert_eq!(ways_in(), [Err(Errno::PERM); 4]);
    assert_eq!(load_bpf_program(SOCKET_FILTER), Ok(()));
    assert_eq!(
        event_for(guest_tests::RUNNER, "module")["reason"],
        "kernel-modified"
    );
    drop(locking);
    let _off = configured("kernel_watch.enabled = false");
    wait_until("the watch is off", || attached("watch_exec") == 0);
    assert_eq!(ways_in(), [Err(Errno::PERM); 4]);
    let status = status();
    assert!(
        status["kernel_locked"] == true && status["kernel_findings"] == known + 1,
        "{status}"
    );
    let report = binauth!("kernel", "check", "--json").exits(1).json();
    assert!(areas(&report, "watched").is_empty(), "{report}");
}

/// The host passes this test when it sees the panic.
pub(super) fn a_sealed_host_is_watched_and_can_be_made_to_panic() {
    enter_test_directory();
    let banner = symbol("linux_banner");
    sh(&format!(
        "{PKI}\nsigner operator operator; binauth trust add --for bundles operator.pem"
    ));
    let settings = "profile.host.sealed = true\n[kernel_watch]\nevery = '2s'\non_change = 'panic'";
    fs::write("/etc/binauth/conf.d/watch.toml", settings).unwrap();
    sh(&format!("binauth reload; {RESTART}"));
    assert_eq!(status()["sealed"], true);
    let report = binauth!("kernel", "check", "--json").json();
    assert!(
        areas(&report, "watched").contains(&"kernel-code"),
        "{report}"
    );
    try_sh("rm /sys/fs/bpf/binauth/watch-*/binauth_kept").fails();
    write(&[(banner, b"l".into())]);
    thread::sleep(Duration::from_secs(120));
    panic!("the kernel has not panicked");
}
