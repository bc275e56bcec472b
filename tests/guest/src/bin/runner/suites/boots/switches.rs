//! Settings on the kernel's command line.

use crate::support::*;

fn assert_b_runs() {
    assert_eq!(try_run(PROGRAM.unenrolled("/srv/b")).as_deref(), Ok(B));
}

fn assert_start_fails_naming(setting: &str) {
    // The rest of the host boots all the same.
    try_sh("systemctl is-active multi-user.target").succeeds();
    try_sh("systemctl is-active binauthd").fails();
    assert!(daemon_log().contains(setting), "{}", daemon_log());
    binauth!("status").exits(3);
    binauth!("doctor").exits(1).says(setting);
    assert_b_runs();
    assert_eq!(program_sets(), 0);
}

pub(super) fn c14_without_bpf_lsm_nothing_claims_to_enforce() {
    assert_start_fails_naming("lsm=");
}

pub(super) fn c14_with_sha1_nothing_claims_to_enforce() {
    assert_start_fails_naming("ima_hash=");
}

pub(super) fn audit_overrides_the_stored_mode() {
    let status = status();
    assert!(
        status["mode"] == "audit" && status["enforcing"] == false,
        "{status}"
    );
    assert_b_runs();
    assert_eq!(event_for("/srv/b", "exec")["verdict"], "would-deny");
}

pub(super) fn off_attaches_nothing() {
    assert_healthy();
    let status = binauth!("status", "--json").exits(1).json();
    assert!(
        status["mode"] == "off" && status["enforcing"] == false,
        "{status}"
    );
    assert_b_runs();
    assert_eq!(program_sets(), 0);
}

pub(super) fn the_next_boot_enforces_again() {
    assert_healthy();
    assert_enforcing();
}
