//! The `binauth` command as a user runs it, without root or a daemon.

mod fapolicyd;
mod importing;
mod shell;
mod signing;
mod unprivileged;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run. A failure is not shrunk, since each case starts programs.
fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(15),
        max_shrink_iters: 0,
        failure_persistence: None,
        ..Config::default()
    }
}
