//! What a mounted filesystem is stored on.

use std::{
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use binauth_policy::Mount;

use crate::{files, inspect::user_writable_part};

/// More layers of device mapper and RAID than any real stack has.
const MAX_DEVICE_DEPTH: u32 = 16;

pub struct Storage {
    pub images: Vec<Image>,
    pub is_removable: bool,
}

impl Storage {
    pub fn of(mount: &Mount) -> Self {
        // EROFS can be mounted straight from a file, with no loop device.
        if mount.kind == "erofs" && mount.device.is_anonymous() {
            return Self {
                images: vec![Image {
                    path: mount.source.clone(),
                    own_writers: 0,
                    is_path_current: false,
                }],
                is_removable: false,
            };
        }
        let mut disks = block_layers(mount);
        // dm-verity may have its data and its hashes on one disk.
        disks.sort();
        disks.dedup();
        Self {
            images: disks.iter().filter_map(|it| Image::of_loop(it)).collect(),
            is_removable: disks.iter().any(|disk| has_flag(disk, "removable")),
        }
    }
}

/// A file that holds a filesystem.
pub struct Image {
    pub path: PathBuf,
    /// How often the mount itself has it open for writing.
    pub own_writers: u32,
    /// The path follows renames. Otherwise it is only what the file was called at the mount.
    is_path_current: bool,
}

impl Image {
    fn of_loop(disk: &Path) -> Option<Self> {
        let name = fs::read(disk.join("loop/backing_file")).ok()?;
        Some(Self {
            path: OsStr::from_bytes(name.strip_suffix(b"\n").unwrap_or(&name)).into(),
            own_writers: (!has_flag(disk, "ro")).into(),
            is_path_current: true,
        })
    }

    /// Anyone can also give a file such a name, so the path means nothing then.
    pub fn is_deleted(&self) -> bool {
        if self.is_path_current {
            self.path.as_os_str().as_bytes().ends_with(b" (deleted)")
        } else {
            fs::exists(&self.path).is_ok_and(|exists| !exists)
        }
    }

    pub fn only_root_writes(&self) -> bool {
        // Whoever can write a directory above could have put a file of root's in its place.
        (self.is_path_current || user_writable_part(&self.path).is_none())
            && fs::canonicalize(&self.path).is_ok_and(|real| real == self.path)
            && fs::metadata(&self.path).is_ok_and(|metadata| files::only_root_writes(&metadata))
    }
}

fn has_flag(disk: &Path, name: &str) -> bool {
    fs::read(disk.join(name)).is_ok_and(|flag| flag.starts_with(b"1"))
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
        let disks: Vec<_> = level.iter().filter_map(|it| whole_disk(it)).collect();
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
