//! Files that mounted filesystems are stored in. A write to one changes the files within it, and
//! no hook sees that on their own inodes.

use aya_ebpf::bindings::BPF_ANY;
use binauth_common::filesystem::Image;

use crate::{
    cache,
    kernel::{self, Inode, Untyped, verified_once},
    maps::IMAGES,
};

/// Whether the image of the filesystem on `device` has had no writer, if it is being watched.
#[inline(always)]
pub fn is_unchanged(device: u32) -> Option<bool> {
    let image = kernel::value(&IMAGES, &device)?;
    let inode = Untyped::at(image.field(|image| &mut image.inode).get());
    let version = image.field(|image| &mut image.version).get();
    Some(cache::find(inode).is_some_and(|entry| entry.version().get() == version))
}

verified_once! {
    /// Says whether the image is being watched. Doing this again does not forgive a write.
    pub fn watch_image(inode: Untyped<Inode>, device: u32, own_writers: u32) -> u32 {
        let Some(entry) = cache::find_or_insert(inode) else { return 0 };
        let is_new_entry = entry.is_image().get() == 0;
        entry.is_image().set(1);
        kernel::barrier();
        let mut image = Image { inode: inode.address(), version: entry.version().get() };
        kernel::barrier();
        let watched = kernel::value(&IMAGES, &device).map(|old| old.field(|old| &mut old.inode).get());
        if inode.writers() > own_writers as i32 || watched.is_some_and(|old| old != image.inode) {
            // It has a writer already, or the name has come to mean another file.
            image.inode = 0;
        } else if watched.is_some() && !is_new_entry {
            return 1;
        }
        IMAGES.insert(&device, &image, BPF_ANY.into()).is_ok().into()
    }
}
