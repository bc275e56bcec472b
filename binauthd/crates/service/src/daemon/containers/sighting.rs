//! An overlay, as one of its container's threads shows it.

use std::{fs, path::PathBuf};

use binauth_host::{
    containers::{LocalImage, Overlay, root_device},
    filesystems::MOUNT_TABLE,
    processes,
};
use binauth_policy::Device;

pub(super) struct Sighting {
    /// Empty if it is in no table, like the one through which runc runs itself.
    pub(super) overlay: Overlay,
    pub(super) image: Option<LocalImage>,
    pub(super) cgroup: String,
    /// It holds the thread's root directory.
    pub(super) is_root: bool,
}

impl Sighting {
    /// `None` if the thread has ended.
    pub(super) fn of(thread: i32, device: Device) -> Option<Self> {
        let table = fs::read(format!("/proc/{thread}/mountinfo")).ok()?;
        let cgroup = processes::cgroup(thread).unwrap_or_default();
        // After a chroot, a thread's own table lacks the mount that its root is on.
        let is_root = root_device(thread) == Some(device);
        let on_the_host = || Overlay::find(&is_root.then(|| fs::read(MOUNT_TABLE))?.ok()?, device);
        let overlay = Overlay::find(&table, device).or_else(on_the_host);
        Some(Self {
            image: overlay.as_ref().and_then(|it| LocalImage::of(it, &cgroup)),
            overlay: overlay.unwrap_or_default(),
            cgroup,
            is_root,
        })
    }

    pub(super) fn layers(&self) -> Vec<PathBuf> {
        self.overlay
            .layers(self.image.as_ref().map(|image| &image.store))
    }
}
