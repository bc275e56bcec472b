//! The watch over the running kernel. The host makes each change, through QEMU's debugger.

mod checks;
mod findings;
mod memory;
mod quiet;
mod responses;

use guest_tests::{Boot, Reach, Suite};

use super::strings;

pub(super) fn suite() -> Suite {
    let tests = tests![
        #[step]
        quiet::a_stock_kernel_is_clean,
        quiet::the_kernels_own_patches_are_no_findings,
        #[step]
        findings::each_change_of_memory_is_found_within_a_period,
        findings::a_changed_register_is_found,
        findings::what_hides_or_becomes_root_is_found,
        findings::an_early_module_must_be_enrolled,
        responses::a_finding_is_told_everywhere_and_addresses_only_to_root,
        #[soak]
        responses::a_restart_keeps_the_baseline_and_a_lock_lasts,
    ];
    let sealed = tests![
        #[soak]
        responses::a_sealed_host_is_watched_and_can_be_made_to_panic,
    ];
    let boot = |tests| Boot {
        debugger: true,
        tests,
        ..Boot::default()
    };
    let panics = Boot {
        panic: Some("sysrq triggered crash".into()),
        command_line: "lockdown=integrity".into(),
        ..boot(sealed)
    };
    Suite {
        name: "kernel-watch".into(),
        reach: Reach::KernelsInSoak,
        fixture: Some("kernel".into()),
        boots: vec![boot(tests), panics],
        ..Suite::default()
    }
}

/// Boots on one of two CPUs, so that older kernels rewrite their `lock` prefixes for the second.
pub(super) fn soak() -> Suite {
    let boot = Boot {
        cpus: Some(2),
        command_line: "maxcpus=1 mitigations=auto".into(),
        modules: strings(&["overlay", "kvm", "veth"]),
        tests: tests![
            #[soak]
            quiet::a_kernel_that_never_stops_patching_itself_raises_no_alarm,
        ],
        ..Boot::default()
    };
    Suite {
        name: "kernel-watch-soak".into(),
        reach: Reach::KernelsInSoak,
        packages: strings(&["bpftrace", "busybox-static", "crun", "linux-perf", "podman"]),
        fixture: Some("kernel".into()),
        boots: vec![boot],
        ..Suite::default()
    }
}
