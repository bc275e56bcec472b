//! Programs that run other programs without executing them.

use std::env::consts::ARCH;

use crate::support::*;

pub(super) fn qemu_user_runs_only_enrolled_code() {
    let directory = enter_test_directory();
    PROGRAM.enrolled("a");
    PROGRAM.unenrolled("b");
    LIBRARY.enrolled("a.so");
    LIBRARY.unenrolled("b.so");
    sh(&format!(
        "echo data >data; install -D {LD_SO} prefix{LD_SO}"
    ));
    let qemu = |arguments: &str| try_sh(&format!("qemu-{ARCH} {arguments}"));
    for (arguments, printed) in [
        ("./a", A),
        ("-E LD_PRELOAD=./a.so /bin/true", A),
        ("/bin/cat data", "data"),
    ] {
        assert_eq!(qemu(arguments).succeeds().stdout.trim_end(), printed);
    }
    for arguments in [
        "./b",
        "-cpu max -one-insn-per-tb b",
        "-E LD_PRELOAD=./b.so /bin/true",
        &format!("{LD_SO} ./b"),
        "-L prefix ./a",
    ] {
        let printed = qemu(arguments).stdout;
        assert!(!printed.contains(A) && !printed.contains(B), "{arguments}");
    }
    let event = event_for(&format!("{directory}/b"), "script");
    assert_eq!(event["verdict"], "denied");
}

/// It maps its subject as code, so the ordinary check applies.
pub(super) fn valgrind_runs_only_enrolled_code() {
    enter_test_directory();
    let valgrind = |path: &str| try_sh(&format!("valgrind --quiet --tool=none ./{path}"));
    valgrind(PROGRAM.enrolled("a")).succeeds().says(A);
    assert_eq!(valgrind(PROGRAM.unenrolled("b")).fails().stdout, "");
}
