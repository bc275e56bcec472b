//! Package transactions on an enforcing host, the inventory, and other tools' lists.

mod approve;
mod apt;
mod archives;
mod core;
mod inventory;
mod kernel_tools;
mod lists;
mod other_managers;
mod rpm;

use std::sync::atomic::{AtomicU32, Ordering};

use guest_tests::{Boot, Reach, Suite};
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
        inventory::registries_packages_are_named_matched_and_exported,
        archives::a_jars_members_come_and_go_with_it,
        #[step]
        apt::p1_an_upgrade_runs_its_own_new_code,
        apt::p5_the_old_version_no_longer_runs,
        apt::p7_a_diversion_is_followed_there_and_back,
        apt::a_diversion_by_hand_is_followed_too,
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
        approve::content_that_has_gone_is_grouped_and_can_be_allowed,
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
        rpm::a_bare_rpm_works_as_dnf_does,
        rpm::rpms_plugin_serves_a_dnf_without_binauths,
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

pub(super) fn ecosystem() -> Suite {
    let tests = tests![
        archives::zstd_jni_and_jna_load_once_their_jars_are_enrolled,
        archives::what_a_jar_unpacked_and_deleted_can_be_approved,
        archives::a_one_file_program_of_pyinstaller_runs,
        other_managers::zypper_installs_upgrades_and_removes,
        #[step]
        kernel_tools::lay_the_kernel_out,
        kernel_tools::dracut_never_writes_an_incomplete_image,
        kernel_tools::dkms_modules_load_until_they_change,
        kernel_tools::kdumps_initramfs_is_enrolled_as_it_is_made,
        other_managers::snaps_install_refresh_and_go,
    ];
    let packages = "default-jre-headless dkms dracut-core initramfs-tools kdump-tools libpython3.13 \
        pyinstaller rpm snapd zstd zypper";
    Suite {
        name: "ecosystem".into(),
        packages: packages.split(' ').map(String::from).collect(),
        image_script: include_str!("../../../../../fixtures/ecosystem-image.sh").into(),
        fixture: Some("ecosystem".into()),
        reach: Reach::MainInSoak,
        boots: vec![Boot {
            command_line: "crashkernel=256M".into(),
            modules: strings(&["loop", "squashfs"]),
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
