//! `binauth install`, and the units with `installs = true`.

mod commands;
mod updaters;

use guest_tests::{Boot, Reach, Suite};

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
