//! Without ftrace, the kernel calls no hook.

use std::io::{ErrorKind, Write};

use rustix::io::Errno;

use crate::support::*;

const SWITCH: &str = "/proc/sys/kernel/ftrace_enabled";

pub(super) fn ftrace_cannot_be_disabled() {
    assert_eq!(open_for_writing(SWITCH).err(), Some(Errno::PERM));
    assert_eq!(sh(&format!("cat {SWITCH}")), "1");
    assert_eq!(
        open_for_writing("/proc/sys/kernel/ftrace_dump_on_oops").err(),
        None
    );
}

pub(super) fn disabling_ftrace_is_not_called_enforcing() {
    enter_test_directory();
    assert_runs(PROGRAM.enrolled("a"));
    // A descriptor from before enforcement is still a way.
    let enforce = auditing();
    let mut switch = open_for_writing(SWITCH).unwrap();
    drop(enforce);
    match switch.write_all(b"0") {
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
