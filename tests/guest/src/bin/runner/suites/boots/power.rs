//! Losing power.

use std::{fs, thread};

use serde_json::Value;

use crate::{cut_power, support::*};

const KEPT: &str = "/srv/power/kept";
const REVOKED: &str = "/srv/power/revoked";
const MANY: &str = "/srv/power/many";
const COUNT: usize = 1500;

pub(super) fn c10_revoke_and_cut_the_power() {
    assert_runs(PROGRAM.enrolled(KEPT));
    assert_runs(PROGRAM.enrolled(REVOKED));
    sh("sync");
    binauth!("revoke", REVOKED).succeeds();
    cut_power();
}

pub(super) fn c10_the_revocation_holds() {
    assert_runs(KEPT);
    assert_refused(REVOKED);
}

pub(super) fn a_hard_reset_leaves_no_failed_unit() {
    assert_healthy();
    assert_enforcing();
    let mut refusals = events();
    refusals.retain(|event| !event["path"].as_str().unwrap().starts_with("/srv/"));
    assert_eq!(refusals, [Value::Null; 0]);
}

pub(super) fn c10_cut_the_power_during_a_large_enroll() {
    many_scripts(MANY, COUNT);
    sh("sync");
    let size = || {
        fs::metadata("/var/lib/binauth/store/snapshot")
            .unwrap()
            .len()
    };
    let before = size();
    let enrolment = thread::spawn(|| enroll(MANY));
    while !enrolment.is_finished() && size() == before {}
    assert_ne!(size(), before, "nothing was stored");
    cut_power();
}

pub(super) fn c10_the_enrolment_is_whole_or_absent() {
    assert_healthy();
    assert_enforcing();
    let stored = records_under(MANY).len();
    assert!(
        stored == 0 || stored == COUNT,
        "{stored} of {COUNT} records"
    );
    for index in [0, COUNT / 2, COUNT - 1] {
        assert_eq!(try_run(format!("{MANY}/{index}")).is_ok(), stored == COUNT);
    }
    assert_runs(KEPT);
    assert_refused(REVOKED);
    enroll(MANY);
    assert_runs(format!("{MANY}/0"));
}
