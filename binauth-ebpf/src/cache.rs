//! Cache entries: making them within quota, their digests, and their end.

use aya_ebpf::bindings::BPF_NOEXIST;
use binauth_common::{
    Words,
    cache::{Entry, InodeKey, QUOTA_BUCKETS, Slot, stamp, user_quota, users_quota},
    event::Cause,
    rules::NO_DIGEST,
};

use crate::{
    kernel::{self, Inode, Shared, Untyped, verified_once},
    maps::{CACHE, USAGE},
    report, tag,
};

#[inline(always)]
fn key(inode: Untyped<Inode>) -> InodeKey {
    InodeKey {
        address: inode.address(),
        number: inode.number(),
        device: inode.superblock().device().into(),
    }
}

#[inline(always)]
pub fn may_have_entry(inode: Untyped<Inode>) -> bool {
    tag::slot(inode).is_some_and(|slot| tag::program_word(slot).get() != Slot::NEVER_CACHED)
}

#[inline(never)]
pub fn find(inode: Untyped<Inode>) -> Option<Shared<Entry>> {
    kernel::value(&CACHE, &key(inode))
}

/// Fails only if the owner's share of the cache is spent.
#[inline(always)]
pub fn find_or_insert(inode: Untyped<Inode>) -> Option<Shared<Entry>> {
    insert_if_absent(inode);
    // A writer raises its count and then looks for the entry, so one of us sees the other.
    kernel::barrier();
    find(inode)
}

verified_once! {
    fn insert_if_absent(inode: Untyped<Inode>) -> u32 {
        let (key, owner) = (key(inode), inode.owner());
        if kernel::value(&CACHE, &key).is_some() || !has_quota(owner) {
            return 0;
        }
        let Some(slot) = tag::slot(inode) else { return 0 };
        tag::program_word(slot).set(Slot::NO_PROGRAM);
        let version = kernel::random();
        let entry = Entry {
            version,
            stamp: !stamp(version, &[0; 4]),
            digest: NO_DIGEST,
            lent_until: 0,
            measured: version.wrapping_sub(1),
            guarded: 0,
            written: 0,
            is_image: 0,
            owner,
        };
        if CACHE.insert(&key, &entry, BPF_NOEXIST.into()).is_ok() {
            charge(owner, 1);
        }
        0
    }
}

#[inline(always)]
pub fn remove(inode: Untyped<Inode>) {
    let key = key(inode);
    let Some(entry) = kernel::value(&CACHE, &key) else {
        return;
    };
    // A deletion can fail, and what it leaves must be harmless to the next inode at this address.
    entry.version().add(1);
    entry.guarded().set(0);
    tag::clear(inode);
    let owner = entry.field(|entry| &mut entry.owner).get();
    if CACHE.remove(&key).is_ok() {
        charge(owner, -1);
        report::count_invalidation(Cause::Free);
    }
}

#[inline(always)]
fn has_quota(owner: u32) -> bool {
    let capacity = kernel::instance(|instance| &instance.cache_capacity);
    let Some(usage) = kernel::element(&USAGE, 0) else {
        return false;
    };
    let own = usage.field(|usage| &mut usage.by_user[owner as usize % QUOTA_BUCKETS]);
    owner == 0
        || usage.field(|usage| &mut usage.users).get() < users_quota(capacity)
            && own.get() < user_quota(capacity)
}

#[inline(always)]
fn charge(owner: u32, entries: i64) {
    let Some(usage) = kernel::element(&USAGE, 0) else {
        return;
    };
    if owner == 0 {
        usage.field(|usage| &mut usage.root).add(entries);
    } else {
        usage.field(|usage| &mut usage.users).add(entries);
        usage
            .field(|usage| &mut usage.by_user[owner as usize % QUOTA_BUCKETS])
            .add(entries);
    }
}

impl Shared<Entry> {
    #[inline(always)]
    pub fn version(self) -> Shared<u64> {
        self.field(|entry| &mut entry.version)
    }

    #[inline(always)]
    pub fn guarded(self) -> Shared<u16> {
        self.field(|entry| &mut entry.guarded)
    }

    #[inline(always)]
    pub fn written(self) -> Shared<u8> {
        self.field(|entry| &mut entry.written)
    }

    #[inline(always)]
    pub fn is_image(self) -> Shared<u8> {
        self.field(|entry| &mut entry.is_image)
    }

    #[inline(always)]
    pub fn measured(self) -> Shared<u64> {
        self.field(|entry| &mut entry.measured)
    }

    #[inline(always)]
    pub fn lent_until(self) -> Shared<u64> {
        self.field(|entry| &mut entry.lent_until)
    }

    /// Copies the digest, and says whether it is that of `version`.
    #[inline(always)]
    pub fn load_digest(self, version: u64, digest: &mut Words) -> bool {
        *digest = self.field(|entry| &mut entry.digest).get();
        self.field(|entry| &mut entry.stamp).get() == stamp(version, digest)
    }

    /// Harmless if `version` has passed: the stamp will not match.
    #[inline(always)]
    pub fn store_digest(self, version: u64, digest: &Words) {
        self.field(|entry| &mut entry.digest).set(*digest);
        self.field(|entry| &mut entry.stamp)
            .set(stamp(version, digest));
    }
}
