//! A small initramfs that loads a guest's modules. Root images hold none, so that they suit every
//! kernel and `binauth init` has less to hash.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use super::Kernel;
use crate::{
    archive::{self, Archive},
    cache,
    platform::{Flavour, Platform, System},
    process::Run,
};

const INIT: &str = include_str!("../../guest/init.sh");

/// Enough to mount the root disk and the shared directory.
pub(crate) fn boot_modules(platform: Platform) -> Vec<&'static str> {
    match platform.flavour {
        Flavour::Generic => vec![
            "virtio_pci",
            "virtio_blk",
            "crc32c",
            "ext4",
            "9pnet_virtio",
            "9p",
        ],
        Flavour::Cloud | Flavour::CloudWithoutModules => Vec::new(),
    }
}

/// A static busybox that runs on `system`.
pub(crate) fn busybox(system: System) -> Result<PathBuf> {
    let tree = cache::entry("busybox", system, |directory| {
        let debs = Archive::of(system).download(&["busybox-static".into()])?;
        archive::unpack(&debs, directory, &[])
    })?;
    let merged = tree.join("usr/bin/busybox");
    Ok(if merged.exists() {
        merged
    } else {
        tree.join("bin/busybox")
    })
}

/// An initramfs that also loads `extra_modules`.
pub(super) fn build(platform: Platform, extra_modules: &[String]) -> Result<PathBuf> {
    let kernel = Kernel::of(platform)?;
    let mut modules = boot_modules(platform);
    modules.extend(extra_modules.iter().map(String::as_str));
    let directory = cache::entry(
        "initramfs",
        (&kernel.release, INIT, &modules),
        |directory| {
            let root = cache::empty_directory(directory.join("root"))?;
            fs::copy(busybox(platform.system)?, root.join("busybox"))?;
            fs::write(root.join("init"), INIT)?;
            fs::set_permissions(root.join("init"), fs::Permissions::from_mode(0o755))?;
            if !modules.is_empty() {
                let plan = Command::new("/sbin/modprobe")
                    .args(["--all", "--show-depends", "--config=/dev/null"])
                    .args(["--set-version", &kernel.release, "--dirname"])
                    .arg(&kernel.tree)
                    .args(&modules)
                    .read()?;
                copy_modules(&plan, &root)?;
            }
            Command::new("sh")
                .args([
                    "-ec",
                    "find . | cpio --create --quiet --format=newc >../initramfs",
                ])
                .current_dir(&root)
                .run()?;
            Ok(fs::remove_dir_all(root)?)
        },
    )?;
    Ok(directory.join("initramfs"))
}

/// Copies the modules that modprobe would load, numbered in its order.
fn copy_modules(plan: &str, root: &Path) -> Result<()> {
    let mut copied = Vec::new();
    for module in plan
        .lines()
        .filter_map(|line| line.trim().strip_prefix("insmod "))
    {
        if !copied.contains(&module) {
            let copy = fs::File::create(root.join(format!("{:03}.ko", copied.len())))?;
            // With --force, xzcat passes on 6.1's uncompressed modules as they are.
            Command::new("xzcat")
                .args(["--force", module])
                .stdout(copy)
                .read()?;
            copied.push(module);
        }
    }
    Ok(())
}
