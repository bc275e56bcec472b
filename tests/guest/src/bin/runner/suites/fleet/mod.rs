//! Bundles, from `bundle create` to what the kernel runs.

mod applying;
pub(super) mod kubernetes;
pub(super) mod node;
mod polling;
mod prometheus;
mod upgrading;

use std::sync::atomic::{AtomicU64, Ordering};

use guest_tests::{Boot, Reach, Suite};

use crate::support::*;

pub(super) fn suite() -> Suite {
    Suite {
        name: "fleet".into(),
        reach: Reach::Restarts,
        fixture: Some("transactions".into()),
        boots: vec![Boot {
            tests: tests![
                #[step]
                trust_a_signer,
                applying::a_bundle_replaces_the_last_and_its_bans_win,
                applying::a_bad_bundle_changes_nothing,
                applying::a_bundle_hands_over_to_the_next_signer,
                applying::a_bundle_brings_profiles_and_a_sealed_host_takes_it,
                applying::a_profile_that_begins_to_enforce_is_checked_for_lock_out,
                #[soak]
                applying::ten_changes_among_100_000_records_touch_ten,
                upgrading::a_sealed_host_installs_only_what_its_bundle_lists,
                upgrading::a_sealed_host_upgrades_a_package_that_could_move_code,
                upgrading::enrolling_the_packages_leaves_the_bundles_records,
                polling::a_file_is_followed_through_a_rollout,
                polling::a_url_is_followed_through_an_outage,
                polling::a_private_server_gets_its_token_and_the_pause_that_it_asks_for,
            ],
            ..Boot::default()
        }],
        ..Suite::default()
    }
}

/// Writes a bundle with the next serial, and returns that.
#[track_caller]
fn create_as(signer: &str, file: &str, arguments: &str) -> u64 {
    static SERIAL: AtomicU64 = AtomicU64::new(1);
    let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
    sh(&format!(
        "binauth bundle create --key /pki/{signer}.key --cert /pki/{signer}.pem \
            --serial {serial} --output {file} {arguments}"
    ));
    serial
}

#[track_caller]
fn create(file: &str, arguments: &str) -> u64 {
    create_as("fleet", file, arguments)
}

#[track_caller]
fn apply(file: &str) -> Finished {
    binauth!("bundle", "apply", "--json", file)
}

fn programs(paths: &[&str]) {
    for path in paths {
        write_executable(path, &PROGRAM.saying(A));
    }
}

fn trust_a_signer() {
    enter_test_directory();
    sh(&format!(
        "{PKI}\nmkdir /pki; cd /pki; signer fleet fleet; signer vendor vendor; authority root
        issue web root subjectAltName=DNS:localhost"
    ));
    create("bundle", "");
    apply("bundle").exits(1).says("trust add --for bundles");
    sh("binauth trust add --for bundles /pki/fleet.pem; binauth trust add /pki/vendor.pem");
    apply("bundle").succeeds();

    programs(&["a"]);
    sh("binauth sign --key /pki/fleet.key --cert /pki/fleet.pem a");
    binauth!("enroll", "--signed", "a").exits(1);
    assert_refused("a");
}
