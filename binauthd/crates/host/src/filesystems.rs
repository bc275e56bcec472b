//! The host's mounts, and how far each filesystem is trusted.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsStr,
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use binauth_common::rules::{Filesystem, Trust};
use binauth_policy::{Device, Mount, Mounts, Preview, Profiles, View, config::Config};

use crate::files;

/// That of init, since ours may be a sandbox's.
pub const MOUNT_TABLE: &str = "/proc/1/mountinfo";

/// Filesystems whose content changes only through this kernel, with their magic numbers.
const LOCAL: [(&str, u32); 18] = [
    ("bcachefs", 0xca45_1a4e),
    ("btrfs", 0x9123_683e),
    ("erofs", 0xe0f5_e1e2),
    ("exfat", 0x2011_bab0),
    ("ext2", 0xef53),
    ("ext3", 0xef53),
    ("ext4", 0xef53),
    ("f2fs", 0xf2f5_2010),
    ("iso9660", 0x9660),
    ("jfs", 0x3153_464a),
    // The hooks also ask this of the filesystem beneath.
    ("overlay", 0x794c_7630),
    ("ramfs", 0x8584_58f6),
    ("squashfs", 0x7371_7368),
    ("tmpfs", 0x0102_1994),
    ("ubifs", 0x2405_1905),
    ("vfat", 0x4d44),
    ("xfs", 0x5846_5342),
    ("zfs", 0x2fc1_2fc1),
];

/// More layers of device mapper and RAID than any real stack has.
const MAX_DEVICE_DEPTH: u32 = 16;

#[derive(Clone, Debug, Default)]
pub struct Filesystems {
    pub mounts: Mounts,
    pub trusted: HashMap<Device, Filesystem>,
    /// The trust that each local filesystem has earned, whatever the configuration.
    local: HashMap<Device, Filesystem>,
    /// Those of the configuration that this was read under.
    pub profiles: Arc<Profiles>,
}

impl Filesystems {
    pub fn read(config: &Config) -> io::Result<Self> {
        let mounts = host_mounts()?;
        let root = mounts.holding("/".as_ref()).map(|mount| mount.device);
        let mut local = HashMap::new();
        // A container host binds one disk in hundreds of places.
        let mut seen = HashSet::new();
        for mount in mounts.iter().filter(|mount| seen.insert(mount.device)) {
            let Some(magic) = local_magic(mount) else {
                continue;
            };
            let layers = block_layers(mount);
            let trust = if !layers.iter().all(|layer| only_root_feeds(layer, &mounts)) {
                continue;
            } else if Some(mount.device) != root && layers.iter().any(|layer| is_removable(layer)) {
                Trust::VOLATILE
            } else {
                Trust::CACHED
            };
            local.insert(mount.device, Filesystem { trust, magic });
        }
        Ok(Self::new(mounts, local, config))
    }

    /// The same mounts under another configuration. Reads nothing.
    pub fn with_config(&self, config: &Config) -> Self {
        Self::new(self.mounts.clone(), self.local.clone(), config)
    }

    pub fn new(mounts: Mounts, local: HashMap<Device, Filesystem>, config: &Config) -> Self {
        let mut trusted = local.clone();
        for filesystem in trusted.values_mut() {
            if !config.cache && filesystem.trust == Trust::CACHED {
                filesystem.trust = Trust::REHASHED;
            }
        }
        for listed in &config.uncached_mounts {
            let top = mounts.holding_directory(&listed.0);
            if let Some(mount) = top.filter(|mount| mount.point == listed.0) {
                trusted.insert(
                    mount.device,
                    Filesystem {
                        trust: Trust::VOLATILE,
                        magic: 0,
                    },
                );
            }
        }
        Self {
            mounts,
            trusted,
            local,
            profiles: config.profiles.clone(),
        }
    }

    pub fn view<'a>(&'a self, policy: impl Into<Preview<'a>>) -> View<'a> {
        View {
            policy: policy.into(),
            mounts: &self.mounts,
            profiles: &self.profiles,
            filesystems: &self.trusted,
        }
    }

    /// Whether reading from `device` cannot hang on a server.
    pub fn is_local(&self, device: Device) -> bool {
        self.magic(device).is_some()
    }

    /// The kind of a local filesystem, as statfs gives it.
    pub fn magic(&self, device: Device) -> Option<u32> {
        Some(self.trusted.get(&device)?.magic).filter(|&magic| magic != 0)
    }
}

pub fn host_mounts() -> io::Result<Mounts> {
    Ok(Mounts::parse(&fs::read(MOUNT_TABLE)?))
}

pub fn local_magic(mount: &Mount) -> Option<u32> {
    LOCAL
        .iter()
        .find(|(kind, _)| *kind == mount.kind)
        .map(|&(_, magic)| magic)
}

/// The sysfs directories of the block devices beneath a mount.
fn block_layers(mount: &Mount) -> Vec<PathBuf> {
    let top = if mount.kind == "btrfs" {
        // Its device number is anonymous, and it may span several devices.
        let name = fs::canonicalize(&mount.source).unwrap_or_default();
        children("/sys/fs/btrfs".as_ref())
            .iter()
            .map(|filesystem| children(&filesystem.join("devices")))
            .find(|devices| {
                devices
                    .iter()
                    .any(|device| device.file_name() == name.file_name())
            })
            .unwrap_or_default()
    } else if mount.device.is_anonymous() {
        Vec::new()
    } else {
        vec![format!("/sys/dev/block/{}", mount.device).into()]
    };
    let (mut layers, mut level) = (Vec::new(), top);
    for _ in 0..MAX_DEVICE_DEPTH {
        let disks: Vec<_> = level
            .iter()
            .filter_map(|device| whole_disk(device))
            .collect();
        level = disks
            .iter()
            .flat_map(|disk| children(&disk.join("slaves")))
            .collect();
        layers.extend(disks);
    }
    layers
}

fn children(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect()
}

fn whole_disk(device: &Path) -> Option<PathBuf> {
    let mut device = fs::canonicalize(device).ok()?;
    if device.join("partition").exists() {
        device.pop();
    }
    Some(device)
}

/// False for a loop device whose file someone other than root, or a server, could change.
fn only_root_feeds(disk: &Path, mounts: &Mounts) -> bool {
    let Ok(name) = fs::read(disk.join("loop/backing_file")) else {
        return true;
    };
    let file = Path::new(OsStr::from_bytes(name.strip_suffix(b"\n").unwrap_or(&name)));
    mounts.holding(file).and_then(local_magic).is_some()
        && fs::canonicalize(file).is_ok_and(|real| real == file)
        && fs::metadata(file).is_ok_and(|metadata| files::only_root_writes(&metadata))
}

fn is_removable(disk: &Path) -> bool {
    fs::read(disk.join("removable")).is_ok_and(|flag| flag.starts_with(b"1"))
}
