//! A host with a TPM, and what it can prove. tpm2-tools is the oracle.

mod identity;
mod key;

use guest_tests::{Boot, Suite};

use super::strings;

pub(super) fn suite() -> Suite {
    let boot = |tpm, tests| Boot {
        tpm,
        modules: strings(&["unix_diag"]),
        tests,
        ..Boot::default()
    };
    let first = tests![
        #[step]
        key::rekey_seals_the_key,
        key::a_roll_back_is_refused_until_it_is_accepted,
        identity::a_process_is_known_by_its_content,
        identity::a_user_may_ask_of_a_peer_and_of_no_stranger,
    ];
    let second = tests![
        key::the_next_boot_unseals_the_key,
        #[soak]
        key::a_cleared_tpm_is_loud_and_locks_nobody_out,
    ];
    let third = tests![
        #[soak]
        key::without_its_tpm_the_host_boots_and_says_so,
    ];
    Suite {
        name: "tpm".into(),
        kernel: Some("6.1".into()),
        boots: vec![boot(true, first), boot(true, second), boot(false, third)],
        ..Suite::default()
    }
}
