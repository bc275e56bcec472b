//! The audit trail: who allowed what, what ran, and exceptions that end by themselves.

mod auditd;
mod changes;
mod exceptions;
mod requests;
mod uses;

use guest_tests::{Boot, Suite, Test};
use serde_json::Value;

use super::strings;
use crate::support::*;

/// Would act on a terminal, a log or a parser that took it for anything but text.
const HOSTILE: &str = "ticket 7\n\u{1b}[2J res=failed \"$(id)\"";

pub(super) fn suite() -> Suite {
    let mut first = tests![
        #[step]
        allow_ssh,
        auditd::without_auditd_losses_are_counted,
        #[step]
        auditd::install_auditd,
        auditd::ausearch_and_the_journal_name_who_logged_in,
        auditd::a_stuck_auditd_holds_nothing_up,
        changes::the_history_says_who_when_and_why,
        changes::changes_name_their_files,
        changes::undo_takes_one_change_and_passes_over_apt,
        requests::a_request_grants_nothing_until_root_allows_it_to_that_user,
        uses::a_service_is_confined_to_what_it_ran,
        uses::what_is_not_used_shows,
    ];
    first.extend(essentials());
    first.extend(tests![
        #[step]
        exceptions::grant_two_and_cut_the_power
    ]);
    let second = tests![
        exceptions::deadlines_and_the_history_outlast_a_power_cut,
        changes::the_history_outlasts_a_new_store_and_comes_with_a_backup,
    ];
    Suite {
        name: "trail".into(),
        downloads: strings(&["auditd", "libauparse0t64"]),
        boots: [first, second]
            .map(|tests| Boot {
                tests,
                ..Boot::default()
            })
            .into(),
        ..Suite::default()
    }
}

/// What depends on the kernel.
pub(super) fn essentials() -> Vec<Test> {
    tests![
        exceptions::the_hooks_end_an_exception_without_the_daemon,
        uses::runs_are_logged_apart_from_refusals,
    ]
}

#[track_caller]
fn history(arguments: &str) -> Vec<Value> {
    try_sh(&format!("binauth history --json {arguments}"))
        .succeeds()
        .json_lines()
}

#[track_caller]
fn last_change() -> Value {
    history("").pop().unwrap()
}
