//! What an open file really is, and the facts about it that the decision needs.

use aya_ebpf::helpers::bpf_get_current_uid_gid;
use binauth_common::{
    decision::{Layer, Subject},
    location::Location,
    profile::{Features, Profile},
    rules::Trust,
};

use crate::{
    kernel::{self, Dentry, File, Inode, Untyped, verified_once},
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
    padding: u16,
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

    #[inline(always)]
    pub fn describe(&self) -> Subject {
        let mut subject = Subject::UNKNOWN;
        describe_file(self, &mut subject);
        subject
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

verified_once! {
    fn describe_file(target: &Target, subject: &mut Subject) -> u32 {
        subject.size = target.inode.size();
        subject.is_deleted = target.outer.links() == 0;
        (subject.layer, subject.profile) = (target.layer, target.profile);
        subject.uid = bpf_get_current_uid_gid() as u32;
        subject.trust = policy::trust(target.inode);
        if target.inode.superblock().is_overlay() {
            subject.trust = Trust::NONE;
        }
        let mut location = &mut subject.location;
        if kernel::has(Features::OVERLAY) && target.layer != Layer::NONE {
            if target.is_in_container() {
                location = &mut subject.in_image;
            } else if policy::trust(target.outer) == Trust::NONE {
                // Only an overlay that root mounted for the host has the host's locations.
                return 0;
            }
        }
        // A memfd has no way to its filesystem's root, so it stays nowhere.
        location::locate(target.dentry, target.device(), location);
        0
    }
}
