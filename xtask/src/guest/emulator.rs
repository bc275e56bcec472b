//! QEMU 10 or later, which emulates the SHA instructions that servers have. Debian 12's is older, so
//! there the backport is unpacked in the cache.

use std::{ffi::OsString, process::Command};

use anyhow::{Context, Result};

use crate::{
    arch::Arch,
    archive::{self, Archive},
    cache,
    platform::{Release, System},
    process::Run,
    setup,
};

const OLDEST_VERSION: u32 = 10;

/// The program, and the arguments that lead it to its firmware.
pub(super) fn invocation(guest: Arch) -> Result<Vec<OsString>> {
    let package = match guest {
        Arch::Amd64 => "qemu-system-x86",
        Arch::Arm64 => "qemu-system-arm",
    };
    // Which also brings the libraries that the backport needs.
    setup::apt_install(&[package])?;
    let program = format!("qemu-system-{}", guest.machine());
    if major_version(&program)? >= OLDEST_VERSION {
        return Ok(vec![program.into()]);
    }
    let backports = Archive::backports(System {
        release: Release::Bookworm,
        arch: Arch::HOST,
    });
    let packages = [package, "qemu-system-data", "seabios"].map(String::from);
    let root = cache::entry("qemu", (&backports, &packages), |directory| {
        archive::unpack(&backports.download(&packages)?, directory, &[])
    })?;
    Ok(vec![
        root.join("usr/bin").join(program).into(),
        "-L".into(),
        root.join("usr/share/qemu").into(),
        "-L".into(),
        root.join("usr/share/seabios").into(),
    ])
}

fn major_version(program: &str) -> Result<u32> {
    let banner = Command::new(program).arg("--version").read()?;
    (banner.split_once("version "))
        .and_then(|(_, version)| version.split_once('.')?.0.parse().ok())
        .with_context(|| format!("{program} gave no version"))
}
