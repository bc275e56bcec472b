//! Root filesystems: Debian as a small server has it.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Result, ensure};

use super::{Disk, Machine, qemu};
use crate::{
    arch::Arch,
    archive::Archive,
    cache,
    platform::{Platform, System},
    process::{Run, as_root},
    setup,
};

const BASE_PACKAGES: &str = "systemd-sysv,udev,kmod,dbus,libpam-systemd,login,sudo,\
    openssh-server,procps,curl,e2fsprogs,xfsprogs,btrfs-progs,openssl,tpm2-tools";
const BUILD: &str = include_str!("../../guest/build-image.sh");
const CONFIGURE: &str = include_str!("../../guest/configure.sh");
const TRIM: &str = include_str!("../../guest/trim.sh");
const FINISH: &str = include_str!("../../guest/finish-image.sh");
const JOB_RUNNER: &str = include_str!("../../guest/run-job.sh");

/// What an image has on top of the base. Each distinct image is built once and cached.
#[derive(Clone, Debug, Default, Hash)]
pub struct Image {
    /// Debian packages.
    pub packages: Vec<String>,
    /// Shell commands, run as root in the finished tree (a chroot, where systemd does not run).
    pub script: String,
    /// Keeps the units and generators that only slow a test down.
    pub stock_boot: bool,
}

impl Image {
    pub fn build(&self, system: System) -> Result<Disk> {
        setup::guest_tools()?;
        let archive = Archive::of(system);
        let trim = if self.stock_boot { "" } else { TRIM };
        let configure = [CONFIGURE, trim, &self.script].join("\n");
        let packages = [&[BASE_PACKAGES.to_owned()], &self.packages[..]]
            .concat()
            .join(",");
        let is_foreign = system.arch != Arch::HOST;
        let finish = if is_foreign { FINISH } else { "" };
        let recipe = (&archive, &packages, BUILD, finish, &configure, JOB_RUNNER);
        let directory = cache::entry("image", recipe, |directory| {
            fs::write(directory.join("configure.sh"), &configure)?;
            fs::write(directory.join("finish.sh"), finish)?;
            fs::write(directory.join("run-job.sh"), JOB_RUNNER)?;
            fs::write(directory.join("build-image.sh"), BUILD)?;
            fs::write(directory.join("sources.list"), &archive.sources)?;
            // Made here so that it belongs to the user.
            fs::File::create(directory.join("root.img"))?.set_len(6 << 30)?;
            as_root("sh")
                .args(["build-image.sh", system.release.suite(), &packages])
                .args(is_foreign.then(|| system.arch.to_string()))
                .current_dir(directory)
                .run()?;
            if is_foreign {
                finish_in_a_guest(directory, system)?;
            }
            Ok(())
        })?;
        Ok(Disk::raw(directory.join("root.img"), system))
    }
}

/// Installs the packages that were unpacked in root.img. This machine cannot run their scripts.
fn finish_in_a_guest(directory: &Path, system: System) -> Result<()> {
    let mut machine = Machine::quick(Platform::oldest_with(system));
    machine.command_line.push("first_program=/finish.sh".into());
    let (overlay, console) = (directory.join("root.qcow2"), directory.join("console.log"));
    Disk::raw(directory.join("root.img"), system).create_overlay(&overlay)?;
    qemu::command(
        &machine,
        std::slice::from_ref(&overlay),
        directory,
        &console,
    )?
    .stdin(Stdio::null())
    .run()?;
    ensure!(
        String::from_utf8_lossy(&fs::read(&console)?).contains("The image is finished."),
        "the guest could not install its packages; see {}",
        console.display()
    );
    Command::new("qemu-img")
        .args(["commit", "-q"])
        .arg(&overlay)
        .run()?;
    Ok(fs::remove_file(overlay)?)
}
