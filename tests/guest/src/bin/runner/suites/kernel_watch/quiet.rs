//! What must raise no alarm.

use std::{fs, thread};

use super::checks::*;
use crate::support::*;

const PREPARE: &str = "echo 0 >tracing_on; mount -t debugfs debugfs /sys/kernel/debug";

/// Each pair patches the kernel in one way, and takes that back.
const PATCHES: [(&str, &str); 6] = [
    // Static keys and static calls, in the kernel and in modules.
    (
        "for group in kmem ext4 9p; do echo 1 >events/$group/enable; done",
        "for group in kmem ext4 9p; do echo 0 >events/$group/enable; done",
    ),
    (
        "sysctl -q kernel.sched_schedstats=1
        [ $(arch) = aarch64 ] || echo full >/sys/kernel/debug/sched/preempt",
        "sysctl -q kernel.sched_schedstats=0
        [ $(arch) = aarch64 ] || echo lazy >/sys/kernel/debug/sched/preempt ||
            echo voluntary >/sys/kernel/debug/sched/preempt",
    ),
    (
        "echo 'vfs_* ext4_file_*' >set_ftrace_filter; echo function >current_tracer",
        "echo nop >current_tracer",
    ),
    // Only some offsets start an instruction. The kernel turns some of the probes into jumps.
    (
        "for function in do_sys_openat2 ext4_file_open; do for offset in $(seq 9 40); do
            echo \"p:many/${function}_$offset $function+$offset\" >>kprobe_events || true
        done; done 2>/dev/null
        echo 'r:many/back vfs_read' >>kprobe_events; echo 1 >events/many/enable",
        "echo 0 >events/many/enable; echo -:many/ >>kprobe_events",
    ),
    ("insmod /srv/dummy.ko", "rmmod dummy"),
    (
        "unshare --fork --pid --mount-proc --net --user --map-root-user true
        su user -c 'sudo --version' >/dev/null",
        "",
    ),
];

fn tracing(script: &str) {
    sh(&format!("cd {TRACING}; {script}"));
}

pub(super) fn a_stock_kernel_is_clean() {
    let report = binauth!("kernel", "check", "--json").succeeds().json();
    assert!(areas(&report, "not_watched").contains(&"system-call-entry"));
    enrol_modules();
    sh(RESTART);
    let report = assert_clean();
    let bytes = |area| {
        let mut watched = report["watched"].as_array().unwrap().iter();
        watched.find(|it| it["what"] == area).unwrap()["bytes"].as_u64()
    };
    let size = |from, to| Some(super::memory::symbol(to) - super::memory::symbol(from));
    assert_eq!(bytes("kernel-code"), size("_stext", "_etext"));
    assert_eq!(
        bytes("read-only-data"),
        size("__start_rodata", "__end_rodata")
    );
    assert!(bytes("module-code") > Some(500_000), "{report}");
    assert_eq!(metric("binauth_kernel_findings"), 0.0);
    assert_eq!(metric(r#"binauth_kernel_watched{what="kernel-code"}"#), 1.0);
    assert_eq!(metric(r#"binauth_kernel_watched{what="smep-smap"}"#), 0.0);
}

pub(super) fn the_kernels_own_patches_are_no_findings() {
    tracing(PREPARE);
    PATCHES.iter().for_each(|(patch, _)| tracing(patch));
    assert_clean();
    let probes = fs::read_to_string("/sys/kernel/debug/kprobes/list").unwrap();
    let is_breakpoint = |line: &str| !line.contains("[OPTIMIZED]") && !line.contains("[FTRACE]");
    assert!(
        probes.contains("[OPTIMIZED]") == IS_X86 && probes.lines().any(is_breakpoint),
        "{probes}"
    );
    PATCHES.iter().for_each(|(_, undo)| tracing(undo));
    assert_clean();
}

pub(super) fn a_kernel_that_never_stops_patching_itself_raises_no_alarm() {
    const MORE: [(&str, &str); 4] = [
        (
            "podman run --rm --network=none --rootfs /srv/root:O /busybox true",
            "",
        ),
        (
            "bpftrace -c /bin/true -e 'kfunc:vfs_read, kprobe:vfs_write, kretprobe:vfs_open,
                tracepoint:sched:sched_switch { @ = count() }' >/dev/null",
            "",
        ),
        (
            "perf record -qo /tmp/perf -e cpu-clock -e sched:sched_wakeup -aBN --no-bpf-event true",
            "",
        ),
        (
            "echo 1 >events/kvm/enable; systemd-run -q --wait -p PrivateNetwork=1 -p IPAddressDeny=any true",
            "echo 0 >events/kvm/enable",
        ),
    ];
    enrol_modules();
    tracing(PREPARE);
    sh("mkdir /srv/root; cp /usr/bin/busybox /srv/root
        cp /usr/share/binauth/profiles/container-host.toml /etc/binauth/conf.d/");
    let _often = configured("kernel_watch.every = '1s'\nprofile.container.images = 'any'");
    // Also with a baseline that is taken in the midst of it.
    sh(&format!(
        "systemctl stop binauthd; rm -rf /sys/fs/bpf/binauth/watch-*; {RESTART}"
    ));
    let mut complete = 0;
    for _ in 0..2 {
        thread::scope(|scope| {
            let workers = PATCHES.iter().chain(&MORE).map(|(patch, undo)| {
                scope.spawn(move || (0..3).for_each(|_| tracing(&format!("{patch}\n{undo}"))))
            });
            let workers: Vec<_> = workers.collect();
            while !workers.iter().all(|worker| worker.is_finished()) {
                let report = binauth!("kernel", "check", "--json").succeeds().json();
                complete += usize::from(areas(&report, "not_watched") == NEVER_WATCHED);
            }
        });
        assert_clean();
        sh(RESTART);
    }
    println!("{complete} complete checks");
    assert!(complete > 0);

    for tracer in ["function", "function_graph", "nop"] {
        tracing(&format!(
            "echo >set_ftrace_filter; echo {tracer} >current_tracer"
        ));
        assert_clean();
    }
    // Last, since emulation is not to be trusted with patching on two CPUs.
    for online in [1, 0] {
        sh(&format!(
            "echo {online} >/sys/devices/system/cpu/cpu1/online"
        ));
        assert_clean();
    }
    assert_eq!(status()["warnings"], serde_json::json!([]));
}
