//! Disks that guests start from. A guest writes only to its own overlay.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use super::{Guest, Machine};
use crate::{
    cache,
    platform::{Platform, System},
    process::Run,
    target,
};

/// Shell commands that install the package that [`Guest::share_package`] offered.
pub const INSTALL: &str = "apt-get install --yes --quiet /share/binauth.deb";

#[derive(Clone, Debug, Hash)]
pub struct Disk {
    path: PathBuf,
    format: &'static str,
    system: System,
}

impl Disk {
    pub(super) fn raw(path: PathBuf, system: System) -> Self {
        Self {
            path,
            format: "raw",
            system,
        }
    }

    pub(super) fn create_overlay(&self, overlay: &Path) -> Result<()> {
        Command::new("qemu-img")
            .args(["create", "-q", "-f", "qcow2", "-F", self.format, "-b"])
            .args([&self.path, overlay])
            .run()
    }

    /// This disk after `deb` was installed, `binauth init` run and enforcement turned on. The
    /// result suits every kernel, and is kept until the package changes.
    pub fn enforcing(&self, deb: &Path) -> Result<Self> {
        let script = format!("{INSTALL}\nbinauth init\nbinauth mode enforce");
        let name = format!("enforcing-{}", cache::key(self));
        let versions = target().join("guest").join(&name);
        let directory = versions.join(cache::key((&script, fs::read(deb)?)));

        let _lock = cache::lock(&versions)?;
        if !directory.exists() {
            cache::empty_directory(versions)?;
        }
        let directory = cache::build_once(directory, |directory| {
            let mut guest = Guest::new(&format!("{name}-setup"), self)?;
            guest.share_package(deb)?;
            guest.run(&Machine::quick(Platform::oldest_with(self.system)), &script)?;
            fs::rename(guest.overlay(), directory.join("root.qcow2"))
                .context("cannot keep the disk")
        })?;
        Ok(Self {
            path: directory.join("root.qcow2"),
            format: "qcow2",
            system: self.system,
        })
    }
}
