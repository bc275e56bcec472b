//! The sealed key and the roll-back counter.

use std::fs;

use serde_json::Value;

use crate::support::*;

const STORE: &str = "/var/lib/binauth/store";

fn doctor_on_tpm() -> Value {
    let mut checks = binauth!("doctor", "--json").json_lines().into_iter();
    checks.find(|check| check["check"] == "tpm").unwrap()
}

#[track_caller]
fn assert_sealed_and_counted() {
    let status = status();
    assert_eq!(status["tpm_key"], true);
    let mut warnings = status["warnings"].as_array().unwrap().iter();
    assert_eq!(
        warnings.find(|it| !it.to_string().contains("measurement list")),
        None
    );
    let counted = sh("tpm2_nvread -T device:/dev/tpmrm0 0x180b1a0 -s 8 | od -An -tu8 --endian=big");
    assert_eq!(status["serial"], counted.trim().parse::<u64>().unwrap());
}

pub(super) fn rekey_seals_the_key() {
    assert!(doctor_on_tpm()["fix"].is_string());
    binauth!("rekey").succeeds();
    let file = fs::read("/etc/binauth/key/host.key").unwrap();
    assert!(file.starts_with(b"binauth sealed key 1\n"));
    assert_sealed_and_counted();
}

pub(super) fn a_roll_back_is_refused_until_it_is_accepted() {
    enter_test_directory();
    let program = PROGRAM.enrolled("revoked");
    sh(&format!("cp {STORE}/snapshot old"));
    binauth!("revoke", program).succeeds();
    sh(&format!(
        "systemctl stop binauthd; rm -r {STORE}/sled; cp old {STORE}/snapshot"
    ));
    binauth!("init").exits(3).says("was rolled back");
    assert_refused(program);

    binauth!("init", "--accept-store").succeeds();
    assert_runs(program);
    assert_sealed_and_counted();
}

pub(super) fn the_next_boot_unseals_the_key() {
    assert_enforcing();
    assert_sealed_and_counted();
}

pub(super) fn a_cleared_tpm_is_loud_and_locks_nobody_out() {
    sh("binauth backup /root/backup; systemctl stop binauthd; tpm2_clear");
    binauth!("init").exits(3).says("this one was cleared");
    assert_refused(PROGRAM.unenrolled("/srv/b"));
    sh("binauth init --reset; binauth restore /root/backup");
    assert_enforcing();
    assert_sealed_and_counted();
}

pub(super) fn prepare_for_the_fallback() {
    add_runner_to_a_package();
}

pub(super) fn without_its_tpm_the_host_falls_back_and_says_so() {
    assert_enforcing();
    assert_eq!(status()["fallback"], true);
    binauth!("doctor").exits(1).says("no TPM 2.0");
    sh("binauth init --reset");
    assert_enforcing();
    assert_eq!(status()["tpm_key"], false);
    assert_eq!(doctor_on_tpm()["ok"], true);
}
