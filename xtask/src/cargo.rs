//! Running cargo on this checkout.

use std::{env, path::PathBuf, process::Command};

use anyhow::Result;

use crate::{process::Run, target, workspace};

const TRIPLE: &str = "x86_64-unknown-linux-gnu";

pub fn cargo() -> Command {
    let mut cargo = Command::new("cargo");
    cargo.current_dir(workspace());
    // `cargo run` describes xtask in these. Build scripts that watch them would run again
    // whenever cargo is next started by hand.
    for (name, _) in env::vars_os() {
        let name = name.to_string_lossy();
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&*name);
        }
    }
    cargo
}

/// Builds the programs of `package`, optimised and linked statically. Returns their directory.
pub fn build_static(package: &str) -> Result<PathBuf> {
    let incremental = if env::var_os("CI").is_some() {
        "0"
    } else {
        "1"
    };
    cargo()
        .args(["build", "--release", "--bins", "--target", TRIPLE])
        .args(["--package", package, "--target-dir"])
        .arg(target())
        .env("RUSTFLAGS", "-C target-feature=+crt-static")
        .env("CARGO_INCREMENTAL", incremental)
        .run()?;
    Ok(target().join(TRIPLE).join("release"))
}
