//! Tells the hooks what the seal protects, and marks the pins as sealed.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::Path,
};

use binauth_common::state::word;
use binauth_policy::{Mounts, paths};

use crate::{
    Prober,
    pins::{self, MARK_PREFIX},
    policy_maps::PolicyMaps,
};

pub(crate) fn describe(maps: &PolicyMaps, prober: &Prober, mounts: &Mounts) -> io::Result<()> {
    let identify = |path: &Path| prober.identify(&File::open(path)?);
    let key = Path::new(paths::KEY);
    // The key's file as well as its directory, since open_by_handle_at reaches a file without its
    // directory.
    let protected = [
        key,
        key.parent().unwrap_or(key),
        paths::STORE_DIR.as_ref(),
        paths::PINS.as_ref(),
    ];
    for (index, path) in word::PROTECTED.zip(protected) {
        maps.set_word(index, identify(path)?);
    }
    maps.set_word(word::ROOT, identify("/".as_ref())?);
    let chain = std::iter::successors(mounts.holding(paths::PINS.as_ref()), |mount| {
        mounts.parent_of(mount)
    });
    for (index, mount) in word::MOUNTS.zip(chain) {
        maps.set_word(
            index,
            u64::from(mount.peer_group) << 32 | u64::from(mount.id),
        );
    }
    maps.set_word(word::MOUNT_NAMESPACE, fs::metadata("/proc/1/ns/mnt")?.ino());
    Ok(())
}

/// Which store, and which serial of it, the sealed hooks came from. The seal keeps root from
/// changing this, so a daemon that is shown another store can tell.
#[derive(Debug, PartialEq)]
pub struct SealMark {
    pub store: String,
    pub serial: u64,
}

impl SealMark {
    pub fn all() -> Vec<Self> {
        let parse = |name: &String| {
            let (store, serial) = name.strip_prefix(MARK_PREFIX)?.split_once('-')?;
            Some(Self {
                store: store.into(),
                serial: serial.parse().ok()?,
            })
        };
        pins::names().iter().filter_map(parse).collect()
    }

    fn path(&self) -> std::path::PathBuf {
        Path::new(paths::PINS).join(format!("{MARK_PREFIX}{}-{}", self.store, self.serial))
    }

    /// Leaves `mark` as the only one.
    pub fn set(mark: Option<Self>) -> io::Result<()> {
        let earlier = Self::all();
        if let Some(mark) = mark.as_ref().filter(|mark| !earlier.contains(mark)) {
            fs::create_dir(mark.path())?;
        }
        let mut outdated = earlier.iter().filter(|old| Some(*old) != mark.as_ref());
        outdated.try_for_each(|old| fs::remove_dir(old.path()))
    }
}
