//! Package transactions on an enforcing host, the inventory, and other tools' lists.

mod approve;
mod apt;
mod core;
mod inventory;
mod lists;
mod rpm;

use std::sync::atomic::{AtomicU32, Ordering};

use guest_tests::{Boot, Suite};
use serde_json::Value;

use super::strings;
use crate::support::*;

pub(super) fn transactions() -> Suite {
    let tests = tests![
        #[step]
        apt::install_the_first_version,
        inventory::ids_select_records_and_appear_in_events,
        inventory::advisories_find_and_withdraw_what_is_affected,
        inventory::advisories_find_a_signed_kernel_and_say_when_nothing_was_checked,
        #[step]
        apt::p1_an_upgrade_runs_its_own_new_code,
        apt::p5_the_old_version_no_longer_runs,
        apt::p7_a_diversion_is_followed_there_and_back,
        apt::a_revocation_outlasts_a_reinstallation_until_it_is_lifted,
        apt::a_bare_dpkg_works_as_apt_does,
        apt::a_failed_installation_leaves_no_record,
        apt::a_signed_release_can_be_demanded,
        apt::a_stopped_service_stops_apt_unless_the_hooks_are_skipped,
        apt::p2_transactions_disturb_nothing_else,
        #[soak]
        apt::p2_thirty_times_through_apt,
        apt::p3_one_bad_item_spoils_nothing,
        approve::approval_enrols_only_what_is_safe,
        approve::a_terminal_is_asked_file_by_file,
        lists::sha256sum_agrees_in_both_directions,
    ];
    Suite {
        name: "transactions".into(),
        fixture: Some("transactions".into()),
        boots: vec![Boot {
            tests,
            ..Boot::default()
        }],
        ..Suite::default()
    }
}

pub(super) fn core_packages() -> Suite {
    let boots = vec![
        Boot {
            tests: tests![
                #[step]
                core::p6_kill_dpkg_while_it_replaces_libc
            ],
            ..Boot::default()
        },
        Boot {
            tests: tests![
                #[step]
                core::p6_the_upgrade_completes_after_the_reset,
                #[step]
                core::p7_core_packages_upgrade_and_a_kernel_installs,
                core::p4_an_incomplete_initramfs_is_never_installed,
            ],
            ..Boot::default()
        },
        Boot {
            tests: tests![
                core::p4_the_new_initramfs_boots,
                core::p7_a_late_purge_runs_its_script
            ],
            own_initramfs: true,
            ..Boot::default()
        },
    ];
    Suite {
        name: "core-packages".into(),
        packages: strings(&["apt-utils", "initramfs-tools", "linux-base", "zstd"]),
        fixture: Some("core".into()),
        boots,
        ..Suite::default()
    }
}

pub(super) fn other_tools() -> Suite {
    let tests = tests![
        #[step]
        rpm::the_rpm_installs_and_enforces,
        rpm::p1_dnf_upgrades_and_p5_the_old_version_no_longer_runs,
        rpm::bare_rpm_needs_the_package_enrolled_first,
        lists::fapolicyd_agrees_in_both_directions,
        lists::the_kernels_ima_log_is_read_and_reproduced,
        rpm::erasing_the_rpm_ends_enforcement,
    ];
    Suite {
        name: "other-tools".into(),
        bare: true,
        packages: strings(&["dnf", "fapolicyd", "rpm"]),
        fixture: Some("rpm".into()),
        rpm: true,
        boots: vec![Boot {
            tests,
            ..Boot::default()
        }],
        ..Suite::default()
    }
}

/// Runs a shell script, during which nothing may be refused but the tests' own files in /srv.
#[track_caller]
fn without_refusal(script: &str) -> Finished {
    let before = events_so_far();
    let finished = try_sh(script);
    let mut refused = events_so_far();
    refused.retain(|event| {
        !before.contains(event) && !event["path"].as_str().unwrap().starts_with("/srv/")
    });
    assert!(refused.is_empty(), "{refused:#?}\n{finished:?}");
    finished
}

/// Events arrive in order, so all earlier ones are in once a fresh one is.
fn events_so_far() -> Vec<Value> {
    static MARKS: AtomicU32 = AtomicU32::new(0);
    let mark = format!(
        "/srv/mark-{}-{}",
        std::process::id(),
        MARKS.fetch_add(1, Ordering::Relaxed)
    );
    assert_refused(PROGRAM.unenrolled(&mark));
    let mut seen = Vec::new();
    wait_until("the mark's event is in", || {
        seen = events();
        seen.iter().any(|event| event["path"] == mark)
    });
    seen
}

/// The records of the software that `id` selects, but for retired ones.
#[track_caller]
fn records_of(id: &str) -> Vec<Value> {
    let mut records = binauth!("list", "--json", "--id", id)
        .succeeds()
        .json_lines();
    records.retain(|record| record["state"] != "retired");
    records
}

fn paths(records: &[Value]) -> Vec<&str> {
    records
        .iter()
        .map(|record| record["path"].as_str().unwrap())
        .collect()
}
