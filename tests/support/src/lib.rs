//! What the unit tests of several crates share.

use proptest::test_runner::{Config, RngSeed};

/// A property-test configuration that gives the same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(0xb1a0),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Runs a shell script in a new directory, and returns that.
pub fn made_by(script: &str) -> tempfile::TempDir {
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

/// A directory in which `script` has run, with the functions of tests/pki.sh.
pub fn pki(script: &str) -> tempfile::TempDir {
    xtask::setup::apt_install(&["openssl", "osslsigncode", "xz-utils", "zstd"]).unwrap();
    made_by(&[include_str!("../../pki.sh"), script].concat())
}
