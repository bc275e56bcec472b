//! Debian's stock kernels, and a small initramfs for each.

use std::{
    fmt, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::{cache, process::Run, setup};

const INIT: &str = include_str!("../../guest/init.sh");
/// Enough to mount the root disk and the shared directory.
const BOOT_MODULES: [&str; 6] = [
    "virtio_pci",
    "virtio_blk",
    "crc32c_generic",
    "ext4",
    "9pnet_virtio",
    "9p",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Kernel {
    #[value(name = "6.1")]
    Linux6_1,
    #[value(name = "6.12")]
    Linux6_12,
}

impl fmt::Display for Kernel {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::Linux6_1 => "6.1",
            Self::Linux6_12 => "6.12",
        })
    }
}

impl Kernel {
    pub const ALL: [Self; 2] = [Self::Linux6_1, Self::Linux6_12];

    fn metapackage(self) -> &'static str {
        match self {
            Self::Linux6_1 => "linux-image-amd64",
            Self::Linux6_12 => "linux-image-6.12-amd64",
        }
    }

    /// The directory into which the kernel's package is unpacked, with `vmlinuz` at its top.
    pub fn unpacked(self) -> Result<PathBuf> {
        cache::entry(&format!("linux-{self}"), self.metapackage(), |directory| {
            setup::apt_install(&["kmod"])?;
            setup::apt_update();
            let depends = (Command::new("apt-cache").env("LC_ALL", "C"))
                .args(["depends", self.metapackage()])
                .read()?;
            let release = (depends.lines())
                .find_map(|line| line.trim().strip_prefix("Depends: linux-image-"))
                .with_context(|| format!("apt does not know {}", self.metapackage()))?;
            let download = setup::apt_download(&[format!("linux-image-{release}")])?;
            for deb in fs::read_dir(download)? {
                let deb = deb?.path();
                Command::new("dpkg-deb")
                    .arg("--extract")
                    .args([&deb, directory])
                    .run()?;
            }
            Command::new("/sbin/depmod")
                .arg("--basedir")
                .arg(directory)
                .arg(release)
                .run()?;
            fs::rename(
                directory.join(format!("boot/vmlinuz-{release}")),
                directory.join("vmlinuz"),
            )?;
            Ok(fs::write(directory.join("release"), release)?)
        })
    }

    /// An initramfs that also loads `modules`. Root images hold no modules, so that they suit
    /// either kernel and `binauth init` has less to hash.
    pub(super) fn initramfs(self, modules: &[String]) -> Result<PathBuf> {
        let kernel = self.unpacked()?;
        let release = fs::read_to_string(kernel.join("release"))?;
        let recipe = (&release, INIT, BOOT_MODULES, modules);
        let directory = cache::entry("initramfs", recipe, |directory| {
            let root = cache::empty_directory(directory.join("root"))?;
            fs::copy("/bin/busybox", root.join("busybox"))?;
            fs::write(root.join("init"), INIT)?;
            fs::set_permissions(root.join("init"), fs::Permissions::from_mode(0o755))?;
            let plan = Command::new("/sbin/modprobe")
                .args(["--all", "--show-depends", "--config=/dev/null"])
                .args(["--set-version", &release, "--dirname"])
                .arg(&kernel)
                .args(BOOT_MODULES)
                .args(modules)
                .read()?;
            copy_modules(&plan, &root)?;
            Command::new("sh")
                .args([
                    "-ec",
                    "find . | cpio --create --quiet --format=newc >../initramfs",
                ])
                .current_dir(&root)
                .run()?;
            Ok(fs::remove_dir_all(root)?)
        })?;
        Ok(directory.join("initramfs"))
    }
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
