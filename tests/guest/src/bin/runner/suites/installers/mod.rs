//! Software that no package owns: `binauth install`, `installs = true`, and what developers build.

mod commands;
mod logins;
mod real;
mod updaters;

use guest_tests::{Boot, Reach, Suite};

use super::strings;
use crate::support::*;

pub(super) fn suite() -> Suite {
    let first = tests![
        commands::it_runs_what_it_writes_and_that_is_enrolled,
        commands::it_gains_nothing_else,
        commands::a_failure_or_an_interruption_enrols_nothing,
        commands::an_upgrade_retires_the_version_that_still_runs,
        commands::the_services_that_it_starts_work,
        commands::explain_points_to_it,
        #[soak]
        commands::it_outlasts_a_restart_and_more_traces_than_fit,
        updaters::each_file_of_an_updater_counts_once_it_is_closed,
        logins::a_developers_ssh_session_runs_what_is_in_their_own_home,
        #[soak]
        updaters::an_update_and_the_power_fail_together,
    ];
    let second = tests![
        #[soak]
        updaters::only_the_update_is_enrolled
    ];
    Suite {
        name: "installers".into(),
        reach: Reach::KernelsInSoak,
        boots: [first, second]
            .map(|tests| Boot {
                tests,
                ..Boot::default()
            })
            .into(),
        ..Suite::default()
    }
}

pub(super) fn real_ones() -> Suite {
    let tests = tests![
        real::make_install,
        real::a_self_extracting_installer,
        real::an_ansible_play,
        #[step]
        real::make_a_venv,
        real::pip_with_a_wheel,
        real::pip_with_an_sdist_that_compiles,
        real::npm_with_a_native_add_on,
        logins::so_do_their_console_and_cron_sessions,
    ];
    Suite {
        name: "real-installers".into(),
        reach: Reach::MainInSoak,
        packages: strings(&[
            "ansible-core",
            "cron",
            "g++",
            "make",
            "makeself",
            "npm",
            "python3-dev",
            "python3-setuptools",
            "python3-venv",
            "python3-wheel",
        ]),
        image_script: include_str!("../../../../../fixtures/installers-image.sh").into(),
        boots: vec![Boot {
            tests,
            ..Boot::default()
        }],
        ..Suite::default()
    }
}

/// Leaves a program and a library as data, which installers copy: `a`, `b`, `liba` and `libb`.
fn enter_with_payload() -> String {
    let directory = enter_test_directory();
    for (sample, prefix) in [(PROGRAM, ""), (LIBRARY, "lib")] {
        write_executable(format!("payload/{prefix}a"), &sample.saying(A));
        write_executable(format!("payload/{prefix}b"), &sample.saying(B));
    }
    directory
}

/// The states of the path's records.
#[track_caller]
fn states(path: &str) -> Vec<String> {
    let listed = try_sh(&format!("binauth list --json {path}")).json_lines();
    let mut states: Vec<_> = listed
        .iter()
        .map(|it| it["state"].as_str().unwrap().into())
        .collect();
    states.sort();
    states
}
