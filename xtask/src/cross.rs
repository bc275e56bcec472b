//! What compiling for another architecture needs.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use crate::{arch::Arch, cache, process::Run, setup};

/// Installs the C compiler, and returns its name.
pub(crate) fn linker(arch: Arch) -> Result<String> {
    let compiler = format!("gcc-{}-linux-gnu", arch.machine().replace('_', "-"));
    setup::apt_install(&[&compiler, &format!("libc6-dev-{arch}-cross")])?;
    Ok(format!("{}-linux-gnu-gcc", arch.machine()))
}

/// A sysroot that holds Rust's standard library: rustup's, or else one compiled from source.
pub(crate) fn sysroot(arch: Arch) -> Result<PathBuf> {
    let triple = arch.rust_target();
    let libraries = Path::new("lib/rustlib").join(&triple).join("lib");
    let own = Command::new("rustc").arg("--print=sysroot").read()?;
    let own = PathBuf::from(own.trim());
    let version = Command::new("rustc").arg("--version").read()?;
    let built = cache::directory()?.join(format!("rust-std-{}", cache::key((version, arch))));
    let rustup = || {
        Command::new("rustup")
            .args(["target", "add", &triple])
            .run()
    };
    if own.join(&libraries).exists() || !built.exists() && rustup().is_ok() {
        return Ok(own);
    }
    cache::build_once(built, |sysroot| compile_std(&triple, sysroot, &libraries))
}

/// Cargo builds the standard library only as a dependency, so this builds an empty crate.
fn compile_std(triple: &str, sysroot: &Path, libraries: &Path) -> Result<()> {
    let work = cache::empty_directory(sysroot.join("work"))?;
    let manifest =
        "package.name = 'empty'\npackage.edition = '2024'\nlib.path = 'lib.rs'\n[workspace]";
    fs::write(work.join("Cargo.toml"), manifest)?;
    fs::write(work.join("lib.rs"), "")?;
    Command::new("cargo")
        .args(["build", "--release", "-Zbuild-std", "--target-dir=."])
        .args(["--target", triple])
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", setup::core_source()?)
        // For programs that are linked with LTO.
        .env("RUSTFLAGS", "-Cembed-bitcode=yes")
        .current_dir(&work)
        .run()?;
    fs::create_dir_all(sysroot.join(libraries))?;
    fs::rename(
        work.join(triple).join("release/deps"),
        sysroot.join(libraries),
    )?;
    Ok(fs::remove_dir_all(work)?)
}
