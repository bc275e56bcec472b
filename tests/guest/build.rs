//! Compiles the sample programs, which the runner embeds. They are tiny and linked dynamically,
//! whatever the runner's own flags.

use std::{env, path::Path, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=samples");
    println!("cargo::rerun-if-env-changed=RUSTC_WORKSPACE_WRAPPER");
    compile("program", "bin");
    compile("library", "cdylib");
    compile("loader", "bin");
}

fn compile(name: &str, crate_type: &str) {
    // The wrapper is clippy, when that is what runs.
    let mut words = (["RUSTC_WORKSPACE_WRAPPER", "RUSTC"].into_iter())
        .filter_map(env::var_os)
        .filter(|word| !word.is_empty());
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let names_a_tool =
        |flag: &&str| flag.starts_with("-Clinker=") || flag.starts_with("--sysroot=");
    let status = Command::new(words.next().expect("cargo sets RUSTC"))
        .args(words)
        .args(["--target", &env::var("TARGET").expect("cargo sets TARGET")])
        .args(flags.split('\x1f').filter(names_a_tool))
        .args([
            "--edition=2024",
            "-Copt-level=s",
            "-Cpanic=abort",
            "-Cstrip=symbols",
            "-Clto",
        ])
        .args([
            "--crate-type",
            crate_type,
            &format!("samples/{name}.rs"),
            "-o",
        ])
        .arg(Path::new(&env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join(name))
        .status()
        .expect("rustc starts");
    assert!(status.success(), "cannot compile samples/{name}.rs");
}
