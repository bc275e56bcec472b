//! Debian's stock kernels.

use std::{fs, os::unix::fs::symlink, path::PathBuf, process::Command};

use anyhow::{Context, Result};

use crate::{
    archive::{self, Archive},
    cache,
    platform::Platform,
    process::Run,
    setup,
};

/// Newer kernels come in several packages.
const PARTS: [&str; 4] = ["image", "base", "binary", "modules"];
/// Drivers for hardware that no guest has. They are most of a kernel, and slow to index.
const UNUSED: [&str; 5] = [
    "kernel/drivers/gpu",
    "kernel/drivers/media",
    "kernel/drivers/net/ethernet",
    "kernel/drivers/net/wireless",
    "kernel/sound",
];

pub struct Kernel {
    /// As `uname -r` prints it.
    pub release: String,
    /// Its packages, unpacked.
    pub tree: PathBuf,
}

impl Kernel {
    /// The newest kernel that suited `platform` when the cache was filled.
    pub fn of(platform: Platform) -> Result<Self> {
        let tree = cache::entry(&format!("linux-{platform}"), (platform, UNUSED), |tree| {
            setup::guest_tools()?;
            let archive = Archive::of(platform.system);
            let names = (archive.open()?.command("apt-cache"))
                .args(["pkgnames", "linux-"])
                .read()?;
            let release = newest_release(&names, platform)
                .with_context(|| format!("Debian's archive has no kernel for {platform}"))?;
            let mut packages = PARTS.map(|part| format!("linux-{part}-{release}")).to_vec();
            packages.retain(|package| names.lines().any(|name| name == package));
            let debs = archive.download(&packages)?;

            // Packages and versions of kmod differ in which of the two they use.
            fs::create_dir_all(tree.join("usr/lib"))?;
            symlink("usr/lib", tree.join("lib"))?;
            archive::unpack(&debs, tree, &UNUSED)?;
            symlink(debs, tree.join("debs"))?;
            if platform.has_modules() {
                Command::new("/sbin/depmod")
                    .arg("--basedir")
                    .arg(tree)
                    .arg(release)
                    .run()?;
            }
            let image = [
                format!("boot/vmlinuz-{release}"),
                format!("lib/modules/{release}/vmlinuz"),
            ]
            .into_iter()
            .find(|path| tree.join(path).exists())
            .with_context(|| format!("the packages of Linux {release} hold no image"))?;
            fs::hard_link(tree.join(image), tree.join("vmlinuz"))?;
            Ok(fs::write(tree.join("release"), release)?)
        })?;
        let release = fs::read_to_string(tree.join("release"))?;
        Ok(Self { release, tree })
    }

    pub fn image(&self) -> PathBuf {
        self.tree.join("vmlinuz")
    }
}

/// Picks from the names of packages, one on each line.
fn newest_release(names: &str, platform: Platform) -> Option<&str> {
    let cloud = if platform.is_cloud() { "-cloud" } else { "" };
    let flavour = format!("{cloud}-{}", platform.system.arch);
    let series = (platform.series).map_or(String::new(), |series| format!("{series}."));
    let suits = |release: &&str| {
        // Other flavours put a word between the version and the architecture.
        (release.strip_suffix(&flavour)).is_some_and(|version| {
            version.starts_with(&series) && version.ends_with(|last: char| last.is_ascii_digit())
        })
    };
    let numbers = |release: &&str| -> Vec<u32> {
        let pieces = release.split(|character: char| !character.is_ascii_digit());
        pieces.filter_map(|piece| piece.parse().ok()).collect()
    };
    (names.lines())
        .filter_map(|name| name.strip_prefix("linux-image-"))
        .filter(suits)
        .max_by_key(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::Flavour;

    #[test]
    fn the_newest_kernel_of_the_series_and_flavour_is_picked() {
        let names = [
            "amd64",
            "6.1.0-9-amd64",
            "6.1.0-37-amd64",
            "6.12.117+deb13-amd64",
            "7.2.9+deb13-cloud-amd64",
            "7.2.12+deb13-amd64",
            "7.2.9+deb13-amd64",
            "7.3.1+deb13-rt-amd64",
            "7.3.1+deb13-amd64-dbg",
        ]
        .map(|release| format!("linux-image-{release}\n"))
        .concat();
        let pick = |platform| newest_release(&names, platform);
        let mut other = Platform::MAIN;
        assert_eq!(pick(other), Some("7.2.12+deb13-amd64"));
        assert_eq!(pick(Platform::DEBIAN12_6_1), Some("6.1.0-37-amd64"));
        other.flavour = Flavour::Cloud;
        assert_eq!(pick(other), Some("7.2.9+deb13-cloud-amd64"));
        other.series = Some("6.12");
        assert_eq!(pick(other), None);
    }
}
