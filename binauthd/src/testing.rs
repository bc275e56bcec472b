//! Shared by unit tests.

use proptest::test_runner::{Config, RngSeed};

use crate::policy::{Digest, Item, Origin, Policy, RawPath, Record};

/// A property-test configuration that gives the same cases on every run.
pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(0xb1a0),
        failure_persistence: None,
        ..Config::default()
    }
}

/// The record of a file at `path` that holds `content`.
pub(crate) fn record(path: &str, content: &str) -> Record {
    Record::new(
        RawPath::from(path.as_bytes()),
        Digest::of(content.as_bytes()),
        Some(content.len() as u64),
        Origin::new("pkg:generic/test", "file").into(),
    )
}

/// Runs a shell script in a new directory, and returns that.
pub(crate) fn made_by(script: &str) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    let mut shell = std::process::Command::new("sh");
    let output = shell
        .args(["-ec", script])
        .current_dir(&directory)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    directory
}

/// A policy with a record for each path and content.
pub(crate) fn policy(files: &[(&str, &str)]) -> Policy {
    let items = files
        .iter()
        .map(|(path, content)| Item::Record(record(path, content)));
    Policy {
        serial: 1,
        items: items.collect(),
    }
}

/// A directory in which `script` has run, with the functions of tests/pki.sh.
pub(crate) fn pki(script: &str) -> tempfile::TempDir {
    xtask::setup::apt_install(&["openssl", "osslsigncode", "xz-utils", "zstd"]).unwrap();
    let directory = tempfile::tempdir().unwrap();
    let made = std::process::Command::new("sh")
        .args([
            "-ec",
            &[include_str!("../../tests/pki.sh"), script].concat(),
        ])
        .current_dir(&directory)
        .output()
        .unwrap();
    assert!(made.status.success(), "{made:?}");
    directory
}
