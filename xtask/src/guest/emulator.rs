//! QEMU from Debian's backports, unpacked in the cache so that the machine's apt sources stay as
//! they are. Debian 12's own cannot emulate the SHA instructions that servers have.

use std::{ffi::OsString, fs, process::Command};

use anyhow::Result;

use crate::{cache, process::Run};

const SOURCE: &str = "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] \
    http://deb.debian.org/debian bookworm-backports main";
/// Their libraries come with Debian 12's qemu-system-x86.
const PACKAGES: [&str; 3] = ["qemu-system-x86", "qemu-system-data", "seabios"];

/// The program, and the arguments that lead it to its firmware.
pub(super) fn invocation() -> Result<Vec<OsString>> {
    let root = cache::entry("qemu", (SOURCE, PACKAGES), |directory| {
        let work = directory.join("apt");
        fs::create_dir_all(work.join("lists/partial"))?;
        fs::write(work.join("sources.list"), SOURCE)?;
        let apt = || {
            let mut apt = Command::new("apt-get");
            apt.current_dir(&work)
                .args(["--quiet", "--option=APT::Sandbox::User=root"])
                .arg("--option=Dir::Etc::SourceParts=/dev/null");
            for (option, name) in [
                ("Etc::SourceList", "sources.list"),
                ("State::Lists", "lists"),
                ("Cache", ""),
            ] {
                apt.arg(format!(
                    "--option=Dir::{option}={}",
                    work.join(name).display()
                ));
            }
            apt
        };
        apt().arg("update").run()?;
        let from_backports = PACKAGES.map(|name| format!("{name}/bookworm-backports"));
        apt().arg("download").args(from_backports).run()?;
        Command::new("sh")
            .args([
                "-ec",
                r#"for deb in *.deb; do dpkg-deb --extract "$deb" ..; done"#,
            ])
            .current_dir(&work)
            .run()?;
        Ok(fs::remove_dir_all(work)?)
    })?;
    Ok(vec![
        root.join("usr/bin/qemu-system-x86_64").into(),
        "-L".into(),
        root.join("usr/share/qemu").into(),
        "-L".into(),
        root.join("usr/share/seabios").into(),
    ])
}
