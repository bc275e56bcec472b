//! The host's mounts, and how far each filesystem is trusted.

use std::{
    collections::{HashMap, HashSet},
    fs, io,
    sync::Arc,
};

use binauth_common::{
    filesystem::{self, Backing, IN_MEMORY},
    rules::{Filesystem, Trust},
};
use binauth_policy::{Device, Mount, Mounts, Preview, Profiles, View, config::Config};

use crate::{
    logins,
    storage::{Image, Storage},
};

/// The mount table of process 1, since ours may be a sandbox's.
pub const MOUNT_TABLE: &str = "/proc/1/mountinfo";

#[derive(Clone, Debug, Default)]
pub struct Filesystems {
    pub mounts: Mounts,
    /// Includes untrusted local filesystems, as [`Trust::NONE`]. The hooks would otherwise take them
    /// for mounts that are still to be vetted.
    pub trusted: HashMap<Device, Filesystem>,
    /// The trust in each local filesystem, before the configuration is applied.
    local: HashMap<Device, Filesystem>,
    /// The profiles of the configuration that was applied, with the accounts that they name.
    pub profiles: Arc<Profiles>,
}

impl Filesystems {
    pub fn read(config: &Config) -> io::Result<Self> {
        let mounts = host_mounts()?;
        let mut local = HashMap::from([(Device(IN_MEMORY), Filesystem::new(Trust::CACHED, 0))]);
        // A container host binds one disk in hundreds of places.
        let mut seen = HashSet::new();
        for mount in mounts.iter().filter(|mount| seen.insert(mount.device)) {
            local.extend(vet(mount, &mounts).map(|verdict| (mount.device, verdict)));
        }
        logins::look_up(&config.profiles, false);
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
                trusted.insert(mount.device, Filesystem::new(Trust::VOLATILE, 0));
            }
        }
        let mut profiles = config.profiles.clone();
        if logins::are_needed(&profiles) {
            Arc::make_mut(&mut profiles).accounts = logins::known(&config.profiles);
        }
        Self {
            mounts,
            trusted,
            local,
            profiles,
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
        let Filesystem { trust, magic, .. } = *self.trusted.get(&device)?;
        (trust != Trust::NONE && magic != 0).then_some(magic)
    }
}

pub fn host_mounts() -> io::Result<Mounts> {
    Ok(Mounts::parse(&fs::read(MOUNT_TABLE)?))
}

pub fn local_magic(mount: &Mount) -> Option<u32> {
    filesystem::local_magic(&mount.kind)
}

/// The verdict on a mount of a local kind.
fn vet(mount: &Mount, mounts: &Mounts) -> Option<Filesystem> {
    let magic = local_magic(mount)?;
    let storage = Storage::of(mount);
    let is_root = mounts
        .holding("/".as_ref())
        .is_some_and(|root| root.device == mount.device);
    let trust = if storage.is_removable && !is_root {
        Trust::VOLATILE
    } else {
        Trust::CACHED
    };
    let is_sound = |image: &Image| {
        !image.is_deleted()
            && mounts.holding(&image.path).and_then(local_magic).is_some()
            && image.only_root_writes()
    };
    let (trust, backing) = match &storage.images[..] {
        [] => (trust, Backing::DEVICE),
        [image] if image.is_deleted() => (trust, Backing::DELETED_IMAGE),
        [image] if is_sound(image) => (trust, Backing::IMAGE),
        // The hooks watch only one image for each filesystem.
        images if images.iter().all(is_sound) => (Trust::VOLATILE, Backing::DEVICE),
        _ => (Trust::NONE, Backing::DEVICE),
    };
    Some(Filesystem {
        trust,
        magic,
        backing,
    })
}
