//! The tools that a fresh Debian machine lacks.

use std::{
    io,
    path::{Path, PathBuf},
    process::Command,
    sync::Once,
    thread,
    time::Duration,
};

use anyhow::{Context, Result};

use crate::{
    cache,
    process::{Run, as_root},
};

const BPF_LINKER_VERSION: &str = "0.13.0";
/// The LLVM whose bitcode this project's rustc emits.
const LLVM_VERSION: u32 = 22;
const LIBRARY_SOURCE: &str = "lib/rustlib/src/rust/library";

/// What the build script of binauth-kernel needs to compile the BPF programs.
pub fn build_tools() -> Result<()> {
    apt_install(&["gcc", "libc6-dev", &format!("llvm-{LLVM_VERSION}-dev")])?;
    bpf_linker()?;
    core_source().map(drop)
}

pub(crate) fn guest_tools() -> Result<()> {
    apt_install(&[
        "cpio",
        "debian-archive-keyring",
        "e2fsprogs",
        "kmod",
        "mmdebstrap",
        "qemu-utils",
        "xz-utils",
    ])
}

/// Installs those of Debian's `packages` that this machine lacks. On a system without dpkg, it only
/// names them.
pub fn apt_install(packages: &[&str]) -> Result<()> {
    let _lock = cache::lock(&cache::directory()?.join("apt"))?;
    let Ok(states) = Command::new("dpkg-query")
        .args(["--show", "--showformat=${Package} ${db:Status-Status}\n"])
        .read()
    else {
        eprintln!("note: {}", advice(packages));
        return Ok(());
    };
    let installed = |package| (states.lines()).any(|line| line == format!("{package} installed"));
    let mut missing = packages.to_vec();
    missing.retain(|name| !installed(*name));
    if missing.is_empty() {
        return Ok(());
    }
    static UPDATED: Once = Once::new();
    UPDATED.call_once(|| {
        // An unrelated repository may be down. If Debian's is, the next step says so.
        if let Err(error) = apt_get(&["update"]) {
            eprintln!("warning: {error:#}");
        }
    });
    apt_get(
        &[
            &["install", "--yes", "--no-install-recommends"],
            &missing[..],
        ]
        .concat(),
    )
    .with_context(|| advice(&missing))
}

fn advice(packages: &[&str]) -> String {
    format!(
        "this needs what Debian 12 and 13 call {}; docs/development.md has advice for other systems",
        packages.join(", ")
    )
}

/// Waits while another program holds one of apt's locks. apt itself can wait only for dpkg's.
fn apt_get(arguments: &[&str]) -> Result<()> {
    let mut has_waited = false;
    loop {
        let output = as_root("env")
            .args([
                "DEBIAN_FRONTEND=noninteractive",
                "LC_ALL=C",
                "apt-get",
                "--quiet",
            ])
            .args(arguments)
            .stdout(io::stderr())
            .output()?;
        let errors = String::from_utf8_lossy(&output.stderr);
        if output.status.success() {
            return Ok(());
        }
        let locked = errors
            .lines()
            .find(|line| line.contains("Could not get lock"));
        let locked = locked.with_context(|| format!("apt-get {}: {errors}", arguments[0]))?;
        if !has_waited {
            eprintln!("Waiting for apt. {}", locked.trim_start_matches("E: "));
            has_waited = true;
        }
        thread::sleep(Duration::from_secs(2));
    }
}

fn bpf_linker() -> Result<()> {
    let tools = cache::directory()?.join("tools");
    let _lock = cache::lock(&tools)?;
    if tools.join("bin/bpf-linker").exists() {
        return Ok(());
    }
    let llvm = PathBuf::from(format!("/usr/lib/llvm-{LLVM_VERSION}"));
    Command::new("cargo")
        .args(["install", "bpf-linker", "--version", BPF_LINKER_VERSION])
        .args(["--no-default-features", "--features"])
        .arg(format!("llvm-{LLVM_VERSION}"))
        .arg("--root")
        .arg(tools)
        // Its work is done in LLVM's library, so optimising it would only slow the set-up.
        .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0")
        .env("CARGO_PROFILE_RELEASE_DEBUG", "false")
        .envs(llvm.exists().then_some(("LLVM_PREFIX", llvm)))
        .run()
}

/// The source of Rust's `core`, which has no prebuilt form for the BPF target.
pub(crate) fn core_source() -> Result<PathBuf> {
    let sysroot = Command::new("rustc").arg("--print=sysroot").read()?;
    let in_sysroot = Path::new(sysroot.trim()).join(LIBRARY_SOURCE);
    let banner = Command::new("rustc").arg("--version").read()?;
    let version = banner.split(' ').nth(1).context("rustc gave no version")?;
    let prefix = cache::directory()?.join(format!("rust-src-{version}"));
    let in_cache = prefix.join(LIBRARY_SOURCE);

    let _lock = cache::lock(&prefix)?;
    if let Some(found) = [&in_sysroot, &in_cache]
        .into_iter()
        .find(|path| path.exists())
    {
        return Ok(found.clone());
    }
    let rustup = Command::new("rustup")
        .args(["component", "add", "rust-src"])
        .run();
    if rustup.is_ok() {
        return Ok(in_sysroot);
    }
    Command::new("micromamba")
        .args([
            "create",
            "--yes",
            "--quiet",
            "--channel=conda-forge",
            "--prefix",
        ])
        .arg(prefix)
        .arg(format!("rust-src={version}"))
        .run()
        .context("neither rustup nor micromamba could fetch rust-src")?;
    Ok(in_cache)
}
