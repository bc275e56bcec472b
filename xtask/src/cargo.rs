//! Running cargo on this checkout.

use std::{env, path::PathBuf, process::Command};

use anyhow::Result;

use crate::{arch::Arch, cross, process::Run, target, workspace};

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
pub fn build_static(package: &str, arch: Arch) -> Result<PathBuf> {
    let triple = arch.rust_target();
    let incremental = if env::var_os("CI").is_some() {
        "0"
    } else {
        "1"
    };
    let mut flags = vec!["-C".to_owned(), "target-feature=+crt-static".to_owned()];
    if arch != Arch::HOST {
        flags.push(format!("-Clinker={}", cross::linker(arch)?));
        flags.push(format!("--sysroot={}", cross::sysroot(arch)?.display()));
    }
    cargo()
        .args(["build", "--release", "--bins", "--target", &triple])
        .args(["--package", package, "--target-dir"])
        .arg(target())
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .env("CARGO_INCREMENTAL", incremental)
        .run()?;
    Ok(target().join(triple).join("release"))
}
