//! What takes more than one boot.

mod order;
mod package;
mod power;
mod switches;
mod tampering;

use guest_tests::{Boot, Suite, Test};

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
        disks_mib: vec![256],
        boots,
        ..Suite::default()
    }
}

pub(super) fn switches() -> Suite {
    let boots = vec![
        boot(
            "lsm=lockdown,capability,yama",
            tests![switches::c14_without_bpf_lsm_nothing_claims_to_enforce],
        ),
        boot(
            "ima_hash=sha1",
            tests![switches::c14_with_sha1_nothing_claims_to_enforce],
        ),
        boot(
            "binauth=audit",
            tests![
                switches::audit_overrides_the_stored_mode,
                #[step]
                tampering::enrol_and_revoke,
            ],
        ),
        boot(
            "binauth=off",
            tests![
                switches::off_attaches_nothing,
                #[step]
                tampering::c11_edit_the_store_offline,
            ],
        ),
        boot(
            "",
            tests![
                switches::the_next_boot_enforces_again,
                tampering::c11_the_offline_edit_grants_nothing,
                tampering::c11_each_edit_is_reported_and_repaired,
                tampering::a_store_damaged_twice_keeps_the_pinned_policy,
            ],
        ),
    ];
    Suite {
        name: "switches".into(),
        boots,
        ..Suite::default()
    }
}

pub(super) fn lifecycle() -> Suite {
    let tests = tests![
        package::c13_restarts_leave_no_gap,
        package::c13_an_upgrade_leaves_no_gap,
        #[step]
        package::removal_ends_enforcement,
        package::reinstalling_keeps_the_policy,
        package::purging_deletes_the_state,
    ];
    Suite {
        name: "lifecycle".into(),
        boots: vec![boot("", tests)],
        ..Suite::default()
    }
}
