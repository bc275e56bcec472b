//! Package repositories for guests, made on the host, where that is quick.

use std::{fs, path::PathBuf};

use anyhow::Result;

use crate::{
    archive::Archive,
    cache,
    guest::{Kernel, initramfs},
    platform::Platform,
    process::Run,
    setup, workspace,
};

/// The directory that `tests/guest/fixtures/NAME.sh` fills.
pub fn build(name: &str, platform: Platform) -> Result<PathBuf> {
    let read =
        |name| fs::read_to_string(workspace().join(format!("tests/guest/fixtures/{name}.sh")));
    let script = read("library")? + &read(name)?;
    let kernel = Kernel::of(platform)?;
    cache::entry(
        &format!("fixture-{name}"),
        (&script, &kernel.release),
        |directory| {
            setup::apt_install(&[
                "createrepo-c",
                "curl",
                "dpkg-dev",
                "gpg",
                "gpg-agent",
                "rpm",
                "squashfs-tools",
                "zip",
            ])?;
            let busybox = initramfs::busybox(platform.system)?;
            let archive = Archive::of(platform.system);
            (archive.open()?.command("sh"))
                .args(["-euc", &script])
                .env("SUITE", platform.system.release.suite())
                .env("SOURCES", &archive.sources)
                .env("BUSYBOX", busybox)
                .env("KERNEL_RELEASE", &kernel.release)
                .env("KERNEL_TREE", &kernel.tree)
                .env("BOOT_MODULES", initramfs::boot_modules(platform).join(" "))
                .current_dir(directory)
                .run()
        },
    )
}
