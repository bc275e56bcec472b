//! Root filesystems: Debian as a small server has it.

use std::fs;

use anyhow::Result;

use super::Disk;
use crate::{
    archive::Archive,
    cache,
    platform::System,
    process::{Run, as_root},
    setup,
};

const BASE_PACKAGES: &str = "systemd-sysv,udev,kmod,dbus,libpam-systemd,login,sudo,\
    openssh-server,procps,curl,e2fsprogs,xfsprogs,btrfs-progs,openssl,tpm2-tools";
const BUILD: &str = include_str!("../../guest/build-image.sh");
const CONFIGURE: &str = include_str!("../../guest/configure.sh");
const JOB_RUNNER: &str = include_str!("../../guest/run-job.sh");

/// What an image has on top of the base. Each distinct image is built once and cached.
#[derive(Clone, Debug, Default, Hash)]
pub struct Image {
    /// Debian packages.
    pub packages: Vec<String>,
    /// Shell commands, run as root in the finished tree (a chroot on the host, not a guest).
    pub script: String,
}

impl Image {
    pub fn build(&self, system: System) -> Result<Disk> {
        setup::guest_tools()?;
        let archive = Archive::of(system);
        let recipe = (self, &archive, BASE_PACKAGES, BUILD, CONFIGURE, JOB_RUNNER);
        let directory = cache::entry("image", recipe, |directory| {
            let configure = format!("{CONFIGURE}\n{}\n", self.script);
            fs::write(directory.join("configure.sh"), configure)?;
            fs::write(directory.join("run-job.sh"), JOB_RUNNER)?;
            fs::write(directory.join("build-image.sh"), BUILD)?;
            fs::write(directory.join("sources.list"), &archive.sources)?;
            // Made here so that it belongs to the user.
            fs::File::create(directory.join("root.img"))?.set_len(6 << 30)?;
            let packages = [&[BASE_PACKAGES.to_owned()], &self.packages[..]].concat();
            as_root("sh")
                .args([
                    "build-image.sh",
                    system.release.suite(),
                    &packages.join(","),
                ])
                .current_dir(directory)
                .run()
        })?;
        Ok(Disk::raw(directory.join("root.img"), system))
    }
}
