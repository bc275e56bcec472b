//! Settings on the kernel's command line.

use crate::support::*;

fn assert_b_runs() {
    assert_eq!(try_run(PROGRAM.unenrolled("/srv/b")).as_deref(), Ok(B));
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
