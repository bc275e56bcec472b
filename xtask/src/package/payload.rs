//! The files that a package installs, whatever its format.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::{arch::Arch, cache, cargo, cross, process::Run, setup, target, workspace};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Program,
    /// Kept when the administrator has edited it.
    Config,
    /// Installed gzipped, with `.gz` added to its name.
    Compressed,
    Data,
    Link,
}

/// Where a file comes from. A directory stands for the files in it.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Checkout(&'static str),
    /// A program of the binauthd crate.
    Built(&'static str),
    /// A C file of the checkout, compiled into a plugin.
    Plugin(&'static str),
    /// Written by `binauth manual`, and sorted into man1 and man8.
    Manual(&'static str),
    /// A symbolic link to this path. In /etc, unlike a conffile, it goes when the package does.
    Link(&'static str),
}

/// A source, the path that it is installed at, and its kind.
pub(super) type Entry = (Source, &'static str, Kind);

use Kind::{Compressed, Config, Data, Program};
use Source::{Built, Checkout, Link, Manual, Plugin};

/// What every format installs, at the same place.
#[rustfmt::skip]
const COMMON: &[Entry] = &[
    (Built("binauth"), "usr/bin/binauth", Program),
    (Built("binauthd"), "usr/sbin/binauthd", Program),
    (Checkout("packaging/config.toml"), "etc/binauth/config.toml", Config),
    (Checkout("packaging/hold-boot"), "usr/libexec/binauth/hold-boot", Program),
    (Checkout("packaging/hooks/ldd"), "usr/libexec/binauth/initramfs/ldd", Program),
    (Checkout("packaging/hooks/dracut.conf"), "usr/lib/dracut/dracut.conf.d/50-binauth.conf", Data),
    (Checkout("packaging/hooks/dkms.conf"), "usr/share/binauth/dkms.conf", Data),
    (Link("/usr/share/binauth/dkms.conf"), "etc/dkms/framework.conf.d/zz-binauth.conf", Data),
    (Checkout("packaging/hooks/rpm.macros"), "usr/lib/rpm/macros.d/macros.binauth", Data),
    (Plugin("packaging/hooks/rpm-plugin.c"), "usr/libexec/binauth/rpm-plugin.so", Data),
    (Checkout("CHANGELOG.md"), "usr/share/doc/binauth/CHANGELOG.md", Data),
    (Checkout("README.md"), "usr/share/doc/binauth/README.md", Data),
    (Checkout("packaging/profiles"), "usr/share/binauth/profiles", Data),
    (Checkout("packaging/monitoring"), "usr/share/binauth/monitoring", Data),
    (Checkout("docs"), "usr/share/doc/binauth/docs", Data),
    (Manual("man1"), "usr/share/man/man1", Compressed),
    (Manual("man8"), "usr/share/man/man8", Compressed),
    (Manual("completions/binauth.bash"), "usr/share/bash-completion/completions/binauth", Data),
    (Manual("completions/binauth.fish"), "usr/share/fish/vendor_completions.d/binauth.fish", Data),
];
const EMPTY_DIRECTORIES: &[&str] = &["etc/binauth/conf.d"];

pub(super) struct Installed {
    /// Relative to the root.
    pub(super) path: PathBuf,
    pub(super) kind: Kind,
}

/// Builds the programs, and lays out the common files and a format's `own` under `root`.
pub(super) fn stage(root: &Path, arch: Arch, own: &[Entry]) -> Result<Vec<Installed>> {
    setup::build_tools()?;
    let programs = cargo::build_static("binauthd", arch)?;
    let manual = write_manual()?;
    let mut installed = Vec::new();
    for &(source, destination, kind) in COMMON.iter().chain(own) {
        let source = match source {
            Checkout(path) => workspace().join(path),
            Built(name) => programs.join(name),
            Plugin(path) => compile_plugin(&workspace().join(path), arch)?,
            Manual(path) => manual.join(path),
            Link(original) => {
                let link = root.join(destination);
                fs::create_dir_all(link.parent().unwrap_or(root))?;
                symlink(original, link)?;
                installed.push(Installed {
                    path: destination.into(),
                    kind: Kind::Link,
                });
                continue;
            }
        };
        install(&source, root, destination.into(), kind, &mut installed)
            .with_context(|| format!("cannot package {}", source.display()))?;
    }
    for directory in EMPTY_DIRECTORIES {
        fs::create_dir_all(root.join(directory))?;
    }
    // Whatever the builder's umask.
    Command::new("chmod")
        .args(["--recursive", "u=rwX,go=rX,g-s"])
        .arg(root)
        .run()?;
    installed.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(installed)
}

/// Without the C library, it asks for no version of that library's functions.
fn compile_plugin(source: &Path, arch: Arch) -> Result<PathBuf> {
    let compiler = if arch == Arch::HOST {
        "gcc".into()
    } else {
        cross::linker(arch)?
    };
    let plugin = target().join("package/plugin.so");
    Command::new(compiler)
        .args([
            "-shared",
            "-fPIC",
            "-nostdlib",
            "-O2",
            "-s",
            "-Wall",
            "-Werror",
        ])
        .args(["-Wl,-z,relro,-z,now", "-o"])
        .args([&plugin, source])
        .run()?;
    Ok(plugin)
}

fn write_manual() -> Result<PathBuf> {
    let programs = cargo::build_static("binauthd", Arch::HOST)?;
    let manual = cache::empty_directory(target().join("package/manual"))?;
    Command::new(programs.join("binauth"))
        .arg("manual")
        .arg(&manual)
        .run()?;
    for page in fs::read_dir(manual.join("man"))? {
        let page = page?;
        let section = page.path().extension().unwrap_or_default().to_owned();
        let directory = manual.join(format!("man{}", section.display()));
        fs::create_dir_all(&directory)?;
        fs::copy(page.path(), directory.join(page.file_name()))?;
    }
    Ok(manual)
}

fn install(
    source: &Path,
    root: &Path,
    mut path: PathBuf,
    kind: Kind,
    installed: &mut Vec<Installed>,
) -> Result<()> {
    if source.is_dir() {
        for child in fs::read_dir(source)? {
            let child = child?;
            install(
                &child.path(),
                root,
                path.join(child.file_name()),
                kind,
                installed,
            )?;
        }
        return Ok(());
    }
    let copy = root.join(&path);
    fs::create_dir_all(copy.parent().unwrap_or(root))?;
    fs::copy(source, &copy)?;
    let mode = if kind == Program { 0o755 } else { 0o644 };
    fs::set_permissions(&copy, fs::Permissions::from_mode(mode))?;
    if kind == Compressed {
        Command::new("gzip")
            .args(["--best", "--no-name"])
            .arg(copy)
            .run()?;
        path.add_extension("gz");
    }
    installed.push(Installed { path, kind });
    Ok(())
}
