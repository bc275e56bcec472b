//! A host that enforces although its store, its key, its disk or a part of its kernel is at fault.

mod fallback;
mod kernels;
mod sound;

use guest_tests::{Boot, Suite};

use crate::support::*;

/// Enrolled, and owned by no package.
const APP: &str = "/srv/recovery/app";
const STORE: &str = "/var/lib/binauth/store";
const KEY: &str = "/etc/binauth/key/host.key";

pub(super) fn suite() -> Suite {
    let first = tests![
        #[step]
        enrol_the_app,
        kernels::a_rejected_group_leaves_the_rest_working,
        #[soak]
        kernels::a_group_that_sees_nothing_fails_its_self_test,
        kernels::a_rejected_core_is_named_in_a_sentence,
        kernels::installing_a_kernel_checks_it,
        sound::a_stopped_daemon_is_explained,
        sound::a_readable_key_a_typo_and_a_read_only_store,
        sound::a_full_disk_with_a_damaged_copy,
        #[step]
        fallback::damage_both_copies,
    ];
    let second = tests![
        fallback::the_boot_enforces_the_packages,
        fallback::everyone_is_told,
        fallback::only_the_mode_can_change,
        #[step]
        fallback::reset_and_restore_mend_it_with_no_gap,
        #[soak]
        fallback::a_late_tpm_ends_the_fallback_by_itself,
        fallback::a_roll_back_falls_back_until_it_is_accepted,
        #[soak]
        fallback::a_lost_key_falls_back_in_the_stored_mode,
    ];
    Suite {
        name: "recovery".into(),
        fixture: Some("kernel".into()),
        boots: vec![
            Boot {
                modules: vec!["loop".into()],
                tests: first,
                ..Boot::default()
            },
            Boot {
                tpm: true,
                tests: second,
                ..Boot::default()
            },
        ],
        ..Suite::default()
    }
}

fn enrol_the_app() {
    PROGRAM.enrolled(APP);
}

/// Leaves binauth as a boot finds it, without the cost of one.
const FORGET_THE_BOOT: &str =
    "systemctl stop binauthd; systemctl reset-failed; rm -rf /sys/fs/bpf/binauth /run/binauth/*";

/// Runs `script` while binauth is down, and starts it as at boot.
#[track_caller]
fn boot_after(script: &str) {
    sh(&format!(
        "{FORGET_THE_BOOT}\n{script}\nsystemctl start binauthd"
    ));
}

#[track_caller]
fn assert_stored_policy_in_force() {
    assert_enforcing();
    assert_eq!(status()["fallback"], false);
    assert_runs(APP);
}

#[track_caller]
fn assert_warns(text: &str) {
    let warnings = status()["warnings"].to_string();
    assert!(warnings.contains(text), "{warnings}");
}
