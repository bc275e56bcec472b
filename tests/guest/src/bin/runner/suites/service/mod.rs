//! The daemon and the CLI, on an enforcing host.

mod changing;
mod config;
mod control;
mod deploying;
mod differential;
mod identity;
mod modes;
mod reading;
mod store;
mod telling;

use guest_tests::{Boot, Suite};

pub(super) fn suite() -> Suite {
    let tests = tests![
        reading::the_host_boots_enforcing_with_no_refusal,
        reading::status_and_doctor_report_a_fit_host,
        reading::list_shows_what_init_enrolled,
        reading::verify_finds_modified_and_missing_files,
        reading::scan_finds_what_would_be_refused,
        reading::explain_follows_interpreters_and_libraries,
        reading::a_refusal_is_an_event_and_a_journal_line,
        reading::events_can_be_followed,
        changing::init_again_changes_nothing,
        changing::enroll_is_idempotent_and_replaces,
        changing::enroll_skips_what_it_cannot_read,
        changing::revoke_takes_effect_at_once_and_undo_takes_it_back,
        changing::revoke_names_and_kills_processes,
        changing::a_banned_digest_is_refused_everywhere,
        changing::backup_restore_and_rekey,
        changing::wrong_usage_exits_with_2,
        deploying::a_release_replaces_the_last_and_leaves_out_a_planted_file,
        deploying::enrolling_a_directory_again_retires_what_is_gone,
        control::a_user_may_look_but_not_change,
        control::a_user_sees_only_their_own_events,
        control::malformed_messages_change_nothing,
        identity::a_process_is_known_by_its_content,
        identity::a_user_may_ask_of_a_peer_and_of_no_stranger,
        config::a_bad_config_is_named_and_the_old_one_kept,
        config::a_config_that_a_user_can_write_is_refused,
        config::a_failed_metrics_bind_stops_nothing,
        modes::c15_audit_mode_refuses_nothing,
        modes::c17_a_lock_out_is_declined,
        modes::c17_a_trial_reverts_without_the_daemon,
        telling::status_names_a_modified_file_that_never_ran,
        telling::a_refused_library_is_blamed_first,
        telling::a_frozen_daemon_is_named_at_once,
        telling::one_users_flood_keeps_nobody_else_out_of_the_journal,
        differential::explain_gives_the_kernels_verdict,
        #[soak]
        differential::explain_gives_the_kernels_verdict_for_long,
        store::c9_a_full_disk_loses_nothing,
    ];
    Suite {
        name: "service".into(),
        disks_mib: vec![64],
        boots: vec![Boot {
            modules: super::strings(&["unix_diag"]),
            tests,
            ..Boot::default()
        }],
        ..Suite::default()
    }
}
