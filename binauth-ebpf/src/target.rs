//! What an open file really is, and the facts about it that the decision needs.

use aya_ebpf::helpers::bpf_get_current_uid_gid;
use binauth_common::{
    decision::{Layer, Subject},
    location::Location,
    profile::{Features, Profile},
    rules::Trust,
};

use crate::{
    containers, filesystems, install,
    kernel::{self, Dentry, File, Inode, Mount, Untyped, verified_once},
    location, policy,
};

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Target {
    /// Holds the content: on an overlay, the inode beneath it. All containers share its entry.
    pub inode: Untyped<Inode>,
    /// What the caller opened: on an overlay, the overlay's own inode.
    pub outer: Untyped<Inode>,
    pub dentry: Untyped<Dentry>,
    pub profile: Profile,
    pub layer: Layer,
    padding: u8,
    more_padding: u16,
}

impl Target {
    /// Takes the inode for what it seems.
    #[inline(always)]
    pub fn plain(inode: Untyped<Inode>, dentry: Untyped<Dentry>, profile: Profile) -> Self {
        Self {
            inode,
            outer: inode,
            dentry,
            layer: Layer::NONE,
            profile,
            padding: 0,
            more_padding: 0,
        }
    }

    #[inline(always)]
    pub fn look_beneath(&mut self, file: Untyped<File>) {
        if kernel::has(Features::OVERLAY) {
            resolve_overlay(file, self);
        }
    }

    /// Whether reading gives other bytes than the inode holds: after a copy-up, or when a layer was
    /// written from beneath and the overlay has kept the old size.
    #[inline(always)]
    pub fn has_split(&self) -> bool {
        self.layer != Layer::NONE && overlay_has_split(self) != 0
    }

    /// What stands for its filesystem in its location.
    #[inline(always)]
    pub fn device(&self) -> u32 {
        if self.is_in_container() {
            Location::IMAGE_DEVICE
        } else {
            self.outer.superblock().device()
        }
    }

    #[inline(always)]
    fn is_in_container(&self) -> bool {
        self.layer != Layer::NONE && self.profile.has(Features::CONTAINERS)
    }

    /// Fills in [`Subject::UNKNOWN`], and says whether the location holds only for the mount of `file`.
    #[inline(always)]
    pub fn describe_into(&self, file: Untyped<File>, subject: &mut Subject) -> bool {
        let found = locate_file(self, file, subject);
        describe_file(self, file, subject, found) != 0
    }
}

verified_once! {
    fn resolve_overlay(file: Untyped<File>, target: &mut Target) -> u32 {
        if target.inode.superblock().is_overlay() {
            // Fixed at the open, and what a mapping shows.
            target.inode = file.real().inode();
        } else {
            // A mapping holds the file beneath, which remembers the overlay's path.
            let dentry = file.dentry_as_opened();
            if !dentry.superblock().is_overlay() {
                return 0;
            }
            (target.dentry, target.outer) = (dentry, dentry.inode());
        }
        target.layer = if target.outer.upper().inode() == target.inode {
            Layer::UPPER
        } else if target.outer.has_upper_data() {
            Layer::SPLIT
        } else {
            Layer::LOWER
        };
        0
    }
}

verified_once! {
    fn overlay_has_split(target: &Target) -> u32 {
        let is_copied_up = target.layer != Layer::UPPER && target.outer.has_upper_data();
        (is_copied_up || target.outer.size() != target.inode.size()).into()
    }
}

/// The ways to find a file's location, in the order in which they are tried.
mod way {
    /// On the filesystem through which it was opened.
    pub const OWN: u32 = 0;
    /// Beneath an overlay, which like a bind mount only shows the file in another place.
    pub const LOWER: u32 = 1;
    /// By the path that root's mounts give it on the host.
    pub const AS_MOUNTED: u32 = 2;
    /// Not the file's location but its mount point's, which `uncached_mounts` may list.
    pub const MOUNT_POINT: u32 = 3;
    pub const COUNT: u32 = 4;
}

verified_once! {
    /// Says which way found a record, or gives [`way::COUNT`].
    fn locate_file(target: &Target, file: Untyped<File>, subject: &mut Subject) -> u32 {
        let (mut way, mut found) = (way::OWN, way::COUNT);
        // One call in a loop, as with `steps`. Linux 6.1 rejects this one if it tests at the top.
        loop {
            if has_record_by(way, target, file, subject) {
                found = way;
            }
            way = kernel::opaque((way + 1).into()) as u32;
            // After `AS_MOUNTED`, the filesystem's trust may still be in question.
            if found < way::AS_MOUNTED || way >= way::COUNT || target.is_in_container() {
                return found;
            }
        }
    }
}

/// Keeps the location that this way gives, if it is the file's own or a record names it.
#[inline(always)]
fn has_record_by(way: u32, target: &Target, file: Untyped<File>, subject: &mut Subject) -> bool {
    let (dentry, mount) = start_of(way, target, file);
    if dentry == Untyped::NULL {
        return false;
    }
    let device = match way {
        way::OWN => target.device(),
        _ => dentry.superblock().device(),
    };
    // The stack has no room for a third location, so this one holds the candidate.
    location::locate_through(dentry, mount, device, &mut subject.in_image);
    if target.is_in_container() {
        return false;
    }
    let candidate = core::mem::replace(&mut subject.in_image, Location::NOWHERE);
    if way == way::MOUNT_POINT {
        return policy::is_uncached_mount(candidate);
    }
    let has_record = policy::has_record(&candidate);
    if has_record || way == way::OWN {
        subject.location = candidate;
    }
    has_record
}

verified_once! {
    fn describe_file(target: &Target, file: Untyped<File>, subject: &mut Subject, found: u32) -> u32 {
        subject.size = target.inode.size();
        subject.is_deleted = target.outer.links() == 0;
        (subject.layer, subject.profile) = (target.layer, target.profile);
        subject.uid = bpf_get_current_uid_gid() as u32;
        subject.needs_no_record = install::may_run(target.inode, target.profile);
        if kernel::has(Features::CONTAINERS) && target.layer == Layer::UPPER && target.outer.lower().inode().size() == subject.size {
            subject.layer = Layer::COPIED_UP;
        }
        subject.trust = filesystems::trust(target.inode, file, found < way::MOUNT_POINT);
        if found == way::MOUNT_POINT && subject.trust == Trust::NONE && target.inode.is_regular() {
            subject.trust = Trust::VOLATILE;
        }
        if kernel::has(Features::CONTAINERS) {
            containers::describe_in_container(target, subject);
            subject.needs_no_record |= subject.is_of_any_image();
        }
        (found == way::AS_MOUNTED || found == way::MOUNT_POINT).into()
    }
}

/// The dentry and the mount from which to walk. The dentry is null if the way does not apply.
#[inline(always)]
fn start_of(way: u32, target: &Target, file: Untyped<File>) -> (Untyped<Dentry>, Untyped<Mount>) {
    let (nothing, no_mount) = (Untyped::NULL, Untyped::NULL);
    if way == way::OWN {
        // A memfd has no way to its filesystem's root, so it stays nowhere.
        let applies = target.is_in_container() || filesystems::has_locations(target.outer);
        return (if applies { target.dentry } else { nothing }, no_mount);
    }
    if way == way::LOWER {
        // A user's overlay does not count, since each of its inodes would take a cache entry from
        // the share of the file's owner.
        if !kernel::has(Features::OVERLAY) || target.layer != Layer::LOWER {
            return (nothing, no_mount);
        }
        let lower = target.outer.lower();
        let applies = lower.inode() == target.inode
            && target.outer.superblock().is_roots()
            && filesystems::has_locations(target.inode);
        return (if applies { lower } else { nothing }, no_mount);
    }
    let mount = file.mount_as_opened();
    let root = mount.root();
    // A file that is bound over an enrolled one is not lent its path.
    if !mount.is_roots() || target.dentry == root {
        (nothing, no_mount)
    } else if way == way::AS_MOUNTED {
        (target.dentry, mount)
    } else if kernel::has(Features::UNCACHED_MOUNTS) && target.layer == Layer::NONE {
        (root, mount)
    } else {
        (nothing, no_mount)
    }
}
