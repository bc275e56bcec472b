//! A host with a TPM, and what it can prove. tpm2-tools is the oracle.

mod early;
mod key;
mod list;

use guest_tests::{Boot, Reach, Suite};

pub(super) fn suite() -> Suite {
    let boot = |tpm, tests| Boot {
        tpm,
        tests,
        ..Boot::default()
    };
    let first = tests![
        #[step]
        key::rekey_seals_the_key,
        key::a_roll_back_is_refused_until_it_is_accepted,
        #[step]
        list::a_list_that_begins_after_boot_says_so,
    ];
    let second = tests![
        key::the_next_boot_unseals_the_key,
        // First, while the list holds only what the boot ran.
        list::verify_names_what_the_bundle_lacks,
        list::each_file_is_listed_once_and_in_order,
        list::a_user_has_a_file_measured_and_the_pcr_follows,
        list::tpm2_checkquote_agrees,
        list::a_change_of_policy_keeps_its_place,
        list::what_an_exception_lets_through_is_listed,
        list::a_restart_loses_nothing_and_a_crash_is_admitted,
        list::a_full_ring_buffer_is_admitted,
        list::hooks_that_were_detached_are_admitted,
        #[step]
        key::prepare_for_the_fallback,
        #[soak]
        key::a_cleared_tpm_is_loud_and_locks_nobody_out,
    ];
    let third = tests![
        #[soak]
        key::without_its_tpm_the_host_falls_back_and_says_so,
        #[soak]
        list::the_list_needs_no_tpm_and_a_quote_does,
    ];
    Suite {
        name: "tpm".into(),
        reach: Reach::Restarts,
        boots: vec![boot(true, first), boot(true, second), boot(false, third)],
        ..Suite::default()
    }
}

pub(super) fn initramfs() -> Suite {
    let boot = |own_initramfs, command_line: &str, tests| Boot {
        tpm: true,
        own_initramfs,
        command_line: command_line.into(),
        tests,
        ..Boot::default()
    };
    Suite {
        name: "initramfs".into(),
        reach: Reach::MainInSoak,
        boots: vec![
            boot(
                false,
                "",
                tests![
                    #[step]
                    early::make_an_initramfs
                ],
            ),
            boot(
                true,
                "",
                tests![
                    early::enforcement_precedes_init,
                    early::the_whole_boot_is_attested
                ],
            ),
            boot(
                true,
                "binauth=audit",
                tests![
                    #[soak]
                    early::the_boot_switch_holds_from_the_start
                ],
            ),
            boot(
                true,
                "init=/absent",
                tests![
                    #[soak]
                    early::a_missing_init_is_left_to_the_initramfs
                ],
            ),
        ],
        ..super::packages::core_packages()
    }
}
