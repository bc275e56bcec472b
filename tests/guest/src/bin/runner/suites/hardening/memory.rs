//! `memory = "no-new-code"`.

use std::{fs, process::Command};

use guest_tests::RUNNER;
use rustix::io::Errno;

use crate::support::*;

const HARDENED: &str = "[profile.host]\nmemory = 'no-new-code'";

pub(super) fn inject(program: &str, route: &str) -> Finished {
    finish(Command::new(program).arg("inject").args(route.split(' ')))
}

fn write_to_another_process() -> Finished {
    try_sh("sleep 60 >/dev/null 2>&1 & trap 'kill $!' EXIT; true 3<>/proc/$!/mem")
}

pub(super) fn no_injected_code_runs_but_a_jit_compilers() {
    let jit = format!("{}/jit", enter_test_directory());
    fs::copy(RUNNER, &jit).unwrap();
    binauth!("enroll", "--jit", jit).succeeds();
    for (route, _) in ROUTES {
        inject(RUNNER, route).succeeds();
    }
    write_to_another_process().succeeds();

    let trial = configured(&format!("{HARDENED}\naudit = ['memory']"));
    inject(RUNNER, "anonymous").succeeds();
    assert_eq!(event_for(RUNNER, "mmap")["verdict"], "would-deny");
    assert_enforcing();
    let _settings = trial.changed_to(HARDENED);
    for (route, _) in ROUTES {
        inject(RUNNER, route).exits(Errno::PERM.raw_os_error());
        inject(&jit, route).exits(i32::from(route == "ptrace"));
    }
    inject(&jit, "child anonymous").exits(Errno::PERM.raw_os_error());
    write_to_another_process().fails();
    super::identity::assert_only_a_loader_starts_a_jit_compiler();
    for (hook, reason) in [
        ("mprotect", "anonymous-code"),
        ("open", "code-injection"),
        ("ptrace", "code-injection"),
    ] {
        let event = event_for(RUNNER, hook);
        assert_eq!([&event["verdict"], &event["reason"]], ["denied", reason]);
    }
    // An unchanged page of an enrolled file may still become executable.
    Mapping::data(RUNNER).make_executable().unwrap();
}

/// `bytes`, with the byte that follows `before` set to `value`.
fn patched(mut bytes: Vec<u8>, before: &[u8], value: u8) -> Vec<u8> {
    let at = bytes
        .windows(before.len())
        .position(|window| window == before)
        .unwrap();
    bytes[at + before.len()] = value;
    bytes
}

pub(super) fn executable_stacks_and_text_relocations_are_refused() {
    const GNU_STACK: u32 = 0x6474_e551;
    /// The end of the entry before, and the tag `DT_FLAGS`.
    const FLAGS: [u8; 12] = [0, 0, 0, 0, 30, 0, 0, 0, 0, 0, 0, 0];
    const TEXTREL_AND_NOW: u8 = 4 | 8;
    let directory = enter_test_directory();
    let stack = format!("{directory}/stack");
    write_executable(
        &stack,
        &patched(PROGRAM.saying(A), &GNU_STACK.to_le_bytes(), 7),
    );
    write_executable(
        "textrel.so",
        &patched(LIBRARY.saying(A), &FLAGS, TEXTREL_AND_NOW),
    );
    write_executable("plain.so", &LIBRARY.saying(A));
    enroll(".");
    assert_runs(&stack);
    assert_loads("textrel.so");

    let _settings = configured(HARDENED);
    finish(&mut Command::new(&stack)).fails();
    assert_eq!(event_for(&stack, "mmap")["reason"], "executable-stack");
    finish(loader().arg("./textrel.so"))
        .exits(1)
        .says("cannot make segment writable");
    assert_loads("plain.so");
    binauth!("enroll", "--jit", stack).succeeds();
    assert_runs(&stack);
}
