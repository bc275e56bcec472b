//! What takes more than one boot.

mod growth;
mod holding;
mod order;
mod package;
mod power;
mod switches;
mod tampering;

use guest_tests::{Boot, Reach, Suite, Test};

fn boot(command_line: &str, tests: Vec<Test>) -> Boot {
    Boot {
        command_line: command_line.into(),
        tests,
        ..Boot::default()
    }
}

pub(super) fn resets() -> Suite {
    let boots = vec![
        boot(
            "",
            tests![
                #[step]
                power::c10_revoke_and_cut_the_power
            ],
        ),
        boot(
            "",
            tests![
                power::c10_the_revocation_holds,
                power::a_hard_reset_leaves_no_failed_unit,
                #[step]
                power::c10_cut_the_power_during_a_large_enroll,
            ],
        ),
        boot(
            "",
            tests![
                power::c10_the_enrolment_is_whole_or_absent,
                #[step]
                order::move_var_to_a_late_mount,
            ],
        ),
        boot(
            "",
            tests![
                order::c12_the_units_have_no_cycle,
                order::c12_ready_means_enforcing,
                order::c12_login_works,
            ],
        ),
    ];
    Suite {
        name: "resets".into(),
        reach: Reach::Restarts,
        disks_mib: vec![256],
        boots,
        ..Suite::default()
    }
}

pub(super) fn switches() -> Suite {
    let boots = vec![
        boot(
            "binauth=audit",
            tests![
                switches::audit_overrides_the_stored_mode,
                #[step]
                tampering::enrol_and_revoke,
                #[step]
                holding::add_a_workload_and_a_network,
            ],
        ),
        boot(
            "lsm=lockdown,capability,yama",
            tests![
                holding::c14_without_bpf_lsm_the_boot_is_held,
                #[soak]
                holding::a_held_host_can_install_packages,
                #[step]
                holding::audit_mode_lets_the_boot_go_on,
                #[step]
                holding::prefer_uptime,
            ],
        ),
        boot(
            "ima_hash=sha1",
            tests![
                holding::c14_with_sha1_a_host_that_prefers_uptime_boots_and_says_so,
                #[step]
                holding::audit_mode_needs_no_daemon_in_a_held_boot,
            ],
        ),
        boot(
            "lockdown=confidentiality",
            tests![
                #[soak]
                holding::in_audit_mode_lockdown_holds_nothing
            ],
        ),
        boot(
            "binauth=off",
            tests![
                switches::off_attaches_nothing,
                #[step]
                holding::enforce_and_empty_both_programs,
                #[step]
                tampering::c11_edit_the_store_offline,
            ],
        ),
        boot(
            "",
            tests![
                holding::a_boot_is_held_without_binauths_programs,
                #[step]
                holding::mending_the_cause_lets_the_boot_go_on,
                tampering::c11_the_offline_edit_grants_nothing,
                tampering::c11_each_edit_is_reported_and_repaired,
                tampering::lost_changes_are_told_until_the_loss_is_accepted,
                tampering::a_store_damaged_twice_keeps_the_pinned_policy,
            ],
        ),
    ];
    Suite {
        name: "switches".into(),
        reach: Reach::Restarts,
        boots,
        ..Suite::default()
    }
}

pub(super) fn lifecycle() -> Suite {
    let tests = tests![
        package::c13_restarts_leave_no_gap,
        package::c13_an_upgrade_leaves_no_gap,
        growth::status_says_enforcing_throughout,
        growth::the_cache_grows_and_keeps_its_guards,
        growth::the_policy_maps_grow_with_no_gap,
        #[step]
        package::removal_ends_enforcement,
        package::reinstalling_keeps_the_policy,
        package::purging_deletes_the_state,
    ];
    Suite {
        name: "lifecycle".into(),
        reach: Reach::Restarts,
        boots: vec![boot("", tests)],
        ..Suite::default()
    }
}
