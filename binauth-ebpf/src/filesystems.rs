//! How far a filesystem is trusted: as the daemon has listed it, or else as far as the hooks can
//! tell alone. The daemon learns of a mount a moment too late for `mount && run`, and never of one
//! in a service's own namespace.

use binauth_common::{
    filesystem::{self, Backing, IN_MEMORY},
    rules::Trust,
    state::has_slept,
};

use crate::{
    images,
    kernel::{self, File, Inode, Mount, Superblock, Task, Untyped, verified_once},
    maps::FILESYSTEMS,
};

/// Not the code of any [`Trust`].
const UNLISTED: u32 = 0x100;

/// What the daemon says of the inode's filesystem, if it knows it.
#[inline(always)]
pub fn listed(inode: Untyped<Inode>) -> Option<Trust> {
    match listed_trust(inode.superblock()) {
        UNLISTED => None,
        code => Some(Trust(code)),
    }
}

/// Whether the daemon has placed records on the inode's filesystem.
#[inline(always)]
pub fn has_locations(inode: Untyped<Inode>) -> bool {
    listed(inode).is_some_and(|trust| trust != Trust::NONE)
}

verified_once! {
    fn listed_trust(superblock: Untyped<Superblock>) -> u32 {
        if !superblock.is_roots() {
            return Trust::NONE.0;
        }
        let device = superblock.device();
        let Some(filesystem) = kernel::value(&FILESYSTEMS, &device) else { return UNLISTED };
        let magic = filesystem.field(|filesystem| &mut filesystem.magic).get();
        if magic != 0 && u64::from(magic) != superblock.magic() {
            return UNLISTED;
        }
        let backing = filesystem.field(|filesystem| &mut filesystem.backing).get();
        if backing != Backing::DEVICE {
            match images::is_unchanged(device) {
                Some(true) => {}
                None if backing == Backing::DELETED_IMAGE => return Trust::NONE.0,
                _ => return Trust::VOLATILE.0,
            }
        }
        let trust = filesystem.field(|filesystem| &mut filesystem.trust).get();
        // Until the daemon has brought hooks with a fresh cache.
        if trust != Trust::NONE && has_slept(kernel::instance(|instance| &instance.slept), kernel::slept()) {
            return Trust::VOLATILE.0;
        }
        trust.0
    }
}

/// The trust in the filesystem that holds `inode`, the content of `file`. `has_record` says that a
/// record names the file's location.
#[inline(always)]
pub fn trust(inode: Untyped<Inode>, file: Untyped<File>, has_record: bool) -> Trust {
    Trust(trust_in_content(inode, file, has_record.into()))
}

verified_once! {
    fn trust_in_content(inode: Untyped<Inode>, file: Untyped<File>, has_record: u32) -> u32 {
        let superblock = inode.superblock();
        let trust = if superblock.is_internal() {
            if superblock.is_tmpfs() && inode.is_sealed() { Trust::SEALED } else { Trust::ANONYMOUS }
        } else if superblock.is_overlay() || !inode.is_regular() {
            Trust::NONE
        } else if let Some(trust) = listed(inode) {
            trust
        } else if superblock.is_in_memory() {
            let entry = kernel::value(&FILESYSTEMS, &{ IN_MEMORY });
            entry.map_or(Trust::NONE, |entry| entry.field(|entry| &mut entry.trust).get())
        } else if filesystem::is_local(superblock.magic()) && (has_record != 0 || is_roots_choice(file.mount_as_opened())) {
            // Nobody has vetted what lies beneath, so no digest is kept.
            Trust::VOLATILE
        } else {
            Trust::NONE
        };
        trust.0
    }
}

/// udisks and `user` entries in fstab mount images for users, but only `nosuid`, and in the host's
/// namespace, from where the mount is passed on to others.
#[inline(always)]
fn is_roots_choice(mount: Untyped<Mount>) -> bool {
    let is_the_hosts = mount.namespace() == Untyped::<Task>::init().namespaces().mounts()
        || mount.master() != Untyped::NULL;
    mount.is_roots() && !(mount.is_nosuid() && is_the_hosts)
}
