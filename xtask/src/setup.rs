//! The tools that a fresh Debian 12 machine lacks.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::Once,
};

use anyhow::{Context, Result};

use crate::{
    cache,
    cargo::cargo,
    guest::{Image, Kernel},
    platform::Platform,
    process::{Run, as_root},
};

const BPF_LINKER_VERSION: &str = "0.13.0";
/// The LLVM whose bitcode this project's rustc emits.
const LLVM_VERSION: u32 = 22;
const LIBRARY_SOURCE: &str = "lib/rustlib/src/rust/library";

pub fn everything() -> Result<()> {
    build_tools()?;
    guest_tools()?;
    Kernel::of(Platform::MAIN)?;
    Image::default().build(Platform::MAIN.system).map(drop)
}

/// What binauthd's build script needs to compile the BPF programs.
pub fn build_tools() -> Result<()> {
    apt_install(&["gcc", "libc6-dev", &format!("llvm-{LLVM_VERSION}-dev")])?;
    bpf_linker()?;
    core_source().map(drop)
}

pub(crate) fn guest_tools() -> Result<()> {
    apt_install(&[
        "cpio",
        "e2fsprogs",
        "kmod",
        "mmdebstrap",
        "qemu-utils",
        "xz-utils",
    ])
}

/// Installs those of Debian's `packages` that this machine lacks.
pub fn apt_install(packages: &[&str]) -> Result<()> {
    let _lock = cache::lock(&cache::directory()?.join("apt"))?;
    let states = Command::new("dpkg-query")
        .args(["--show", "--showformat=${Package} ${db:Status-Status}\n"])
        .read()
        .context("set-up needs Debian 12")?;
    let installed = |package| (states.lines()).any(|line| line == format!("{package} installed"));
    let missing: Vec<_> = packages.iter().filter(|name| !installed(**name)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    apt_update();
    as_root("env")
        .args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "install"])
        .args(["--yes", "--quiet", "--no-install-recommends"])
        .args(missing)
        .run()
}

fn apt_update() {
    static UPDATED: Once = Once::new();
    let update = || {
        // Test programs update too, and apt gives up where another holds its lists.
        let _lock = cache::lock(&cache::directory()?.join("apt-lists"))?;
        as_root("apt-get").args(["update", "--quiet"]).run()
    };
    UPDATED.call_once(|| {
        // An unrelated repository may be down. If Debian's is, the next step says so.
        if let Err(error) = update() {
            eprintln!("warning: {error:#}");
        }
    });
}

fn bpf_linker() -> Result<()> {
    let tools = cache::directory()?.join("tools");
    let _lock = cache::lock(&tools)?;
    if tools.join("bin/bpf-linker").exists() {
        return Ok(());
    }
    cargo()
        .args(["install", "bpf-linker", "--version", BPF_LINKER_VERSION])
        .args(["--no-default-features", "--features"])
        .arg(format!("llvm-{LLVM_VERSION}"))
        .arg("--root")
        .arg(tools)
        // Its work is done in LLVM's library, so optimising it would only slow the set-up.
        .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0")
        .env("CARGO_PROFILE_RELEASE_DEBUG", "false")
        .env("LLVM_PREFIX", format!("/usr/lib/llvm-{LLVM_VERSION}"))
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
