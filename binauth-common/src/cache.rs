//! The (dev, inode) cache. `docs/architecture.md` gives the protocol.

use bytemuck::{Pod, Zeroable};

use crate::{Words, mix};

/// Key of `CACHE`. Numbers repeat across btrfs subvolumes and reused devices; the address does not.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct InodeKey {
    pub address: u64,
    pub number: u64,
    pub device: u64,
}

/// Value of `CACHE`. It lives as long as the inode, so a hook may hold it while it sleeps.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    /// Random at first, and advanced by every writer.
    pub version: u64,
    /// [`stamp`] of the digest and of the version that was hashed.
    pub stamp: u64,
    pub digest: Words,
    /// Until this boot time, one of the file's readers is the daemon and does not block writers.
    pub lent_until: u64,
    /// The version that was last reported for the measurement list.
    pub measured: u64,
    /// The file has passed a check since it was last written, so writers yield to readers.
    pub guarded: u16,
    /// A writer has been seen, so a digest that IMA remembers may be stale.
    pub written: u8,
    /// A mounted filesystem is stored in the file, so a writer ends every authentication.
    pub is_image: u8,
    /// Whose quota the entry counts against.
    pub owner: u32,
}

/// Binds a digest to a version. A digest that is stale, or torn by two hooks storing at once,
/// fails to match, so entries need no lock.
#[inline(always)]
pub fn stamp(version: u64, &[a, b, c, d]: &Words) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    mix(mix(mix(mix(version, a, ODD), b, ODD), c, ODD), d, ODD)
}

pub const SLOT_BITS: u32 = 16;

/// Element of `SLOTS`, which is indexed by a hash of the inode's address.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Slot {
    /// The authenticated bit: a keyed mix of the inode, the way to it and the policy generation.
    pub tag: u64,
    /// One of the constants below, or else a program's tag with its marks in the lowest bits.
    pub program: u64,
}

impl Slot {
    /// No inode of this slot has ever had an entry, which spares most writers the lookup.
    pub const NEVER_CACHED: u64 = 0;
    pub const NO_PROGRAM: u64 = 1;
}

pub const QUOTA_BUCKETS: usize = 256;

/// The one element of `USAGE`: how many entries `CACHE` holds.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Usage {
    pub root: u64,
    pub users: u64,
    /// Indexed by the owner's ID, modulo the length.
    pub by_user: [u64; QUOTA_BUCKETS],
}

/// How many entries the files of all ordinary users may take; the rest is kept for root's.
pub const fn users_quota(capacity: u64) -> u64 {
    capacity / 2
}

/// How many entries the files of one ordinary user may take.
pub const fn user_quota(capacity: u64) -> u64 {
    capacity / 4
}

impl Usage {
    /// Whether root, the users or one user has spent three quarters of their share.
    pub fn is_crowded(&self, capacity: u64) -> bool {
        let is_near = |used: u64, share: u64| used > share / 4 * 3;
        is_near(self.root, capacity - users_quota(capacity))
            || is_near(self.users, users_quota(capacity))
            || self
                .by_user
                .iter()
                .any(|&used| is_near(used, user_quota(capacity)))
    }
}
