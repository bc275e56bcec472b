//! Without ftrace, the kernel calls no hook.

use std::{fs, io::ErrorKind};

use crate::support::*;

pub(super) fn disabling_ftrace_is_not_called_enforcing() {
    enter_test_directory();
    assert_runs(PROGRAM.enrolled("a"));
    match fs::write("/proc/sys/kernel/ftrace_enabled", "0") {
        // Since Linux 7.3 it cannot be disabled.
        Err(error) if error.kind() == ErrorKind::Unsupported => return assert_enforcing(),
        result => result.unwrap(),
    }
    let restore = Afterwards("sysctl kernel.ftrace_enabled=1");
    wait_until("status notices", || binauth!("status").code == Some(1));
    let status = binauth!("status", "--json").json();
    assert!(
        status["enforcing"] == false && status["hooks_live"] == false,
        "{status}"
    );
    assert_eq!(metric("binauth_enforcing"), 0.0);
    binauth!("doctor").exits(1).says("ftrace_enabled");
    // No hook sees this write.
    patch(&open_for_writing("a").unwrap(), PROGRAM, B);

    drop(restore);
    wait_until("the hooks are live again", || {
        binauth!("status").code == Some(0)
    });
    assert_enforcing();
    assert_refused("a");
}
