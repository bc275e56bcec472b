//! Runs tests inside a guest. `runner list` describes the suites to the host;
//! `runner run SUITE TEST...` runs tests in the order given.

use std::{env, fs, panic, process::ExitCode, sync::Mutex, thread};

use guest_tests::{FAILED, GUEST_MARK, PASSED, POWER_CUT};

mod suites;
mod support;

static CURRENT_TEST: Mutex<String> = Mutex::new(String::new());

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match &arguments[..] {
        [command] if command == "list" => {
            println!("{}", serde_json::to_string(&suites::all()).unwrap());
        }
        [command, suite, tests @ ..] if command == "run" && in_guest() => run(suite, tests),
        [command, route @ ..] if command == "inject" && in_guest() => support::inject(route),
        _ => {
            eprintln!("These tests take over the machine. Run them with `cargo xtask test`.");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}

fn in_guest() -> bool {
    fs::read_to_string("/proc/cmdline")
        .is_ok_and(|line| line.split_whitespace().any(|word| word == GUEST_MARK))
}

fn run(suite: &str, names: &[String]) {
    let tests: Vec<_> = (suites::all().into_iter())
        .filter(|candidate| candidate.name == suite)
        .flat_map(|suite| suite.boots)
        .flat_map(|boot| boot.tests)
        .collect();
    for name in names {
        let test = tests.iter().find(|test| test.name == *name);
        let function = test.and_then(|test| test.function).expect("a listed test");
        CURRENT_TEST.lock().unwrap().clone_from(name);
        let passed = panic::catch_unwind(function).is_ok();
        println!("\n{}{name}", if passed { PASSED } else { FAILED });
    }
}

fn current_test() -> String {
    CURRENT_TEST.lock().unwrap().clone()
}

/// Passes the current test, which must be the last of its boot, and has the host kill the guest.
fn cut_power() -> ! {
    println!("\n{PASSED}{}\n{POWER_CUT}", current_test());
    loop {
        thread::park();
    }
}
