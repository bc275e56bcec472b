//! What the daemon does in the background.

mod ftrace;
mod hashing;
mod replacing;

use guest_tests::{Boot, Reach, Suite};

use crate::support::*;

const TYPO: &str = "/etc/binauth/conf.d/typo.toml";

pub(super) fn suite() -> Suite {
    let plain = Boot {
        tests: tests![
            hashing::no_hook_hashes_what_was_just_enrolled,
            hashing::a_changed_file_is_reported_without_being_run,
            hashing::a_refused_file_is_not_opened_for_a_digest_that_the_hook_has,
            a_gained_capability_is_refused,
            replacing::the_host_outlives_a_replacement_during_a_slow_hash,
            ftrace::ftrace_cannot_be_disabled,
            ftrace::disabling_ftrace_is_not_called_enforcing,
            #[step]
            leave_a_typo_in_the_configuration,
        ],
        ..Boot::default()
    };
    let measuring = Boot {
        command_line: "ima_policy=tcb".into(),
        tests: tests![
            #[step]
            a_typo_does_not_leave_the_next_boot_open,
            hashing::a_stale_ima_digest_is_never_believed,
            hashing::the_daemon_supplies_what_ima_cannot,
        ],
        ..Boot::default()
    };
    Suite {
        name: "daemon".into(),
        reach: Reach::Kernels,
        boots: vec![plain, measuring],
        ..Suite::default()
    }
}

fn a_gained_capability_is_refused() {
    const CAP_NET_RAW: u32 = 13;
    const CAP_SYS_ADMIN: u32 = 21;
    let program = PROGRAM.enrolled(enter_test_directory() + "/a");
    let grant = |capabilities: u32| {
        let attribute = [0x0200_0001, capabilities, 0, 0, 0]
            .map(u32::to_le_bytes)
            .concat();
        rustix::fs::setxattr(
            &program,
            "security.capability",
            &attribute,
            rustix::fs::XattrFlags::empty(),
        )
        .unwrap();
        word_of(as_user(&program).output())
    };
    assert_eq!(grant(1 << CAP_NET_RAW), Err(rustix::io::Errno::PERM));
    binauth!("explain", "--user", "user", program)
        .exits(1)
        .says("gained-privilege");
    binauth!("explain", program).succeeds().says("has gained");
    assert_runs(&program);
    enroll(&program);
    assert_eq!(grant(1 << CAP_NET_RAW).as_deref(), Ok(A));
    assert_eq!(
        grant(1 << CAP_NET_RAW | 1 << CAP_SYS_ADMIN),
        Err(rustix::io::Errno::PERM)
    );
}

fn leave_a_typo_in_the_configuration() {
    std::fs::write(TYPO, "cahce = false\n").unwrap();
    binauth!("reload").exits(3).says("typo.toml:1");
}

fn a_typo_does_not_leave_the_next_boot_open() {
    assert_healthy();
    assert_enforcing();
    let warnings = || status()["warnings"].as_array().unwrap().clone();
    assert!(warnings()[0].as_str().unwrap().starts_with(TYPO));
    std::fs::remove_file(TYPO).unwrap();
    binauth!("reload").succeeds();
    assert!(!format!("{:?}", warnings()).contains(TYPO));
}
