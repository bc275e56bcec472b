//! Finds a file's location by walking up to its filesystem's root. Mounts play no part, so no
//! namespace can forge it.

use binauth_common::location::{Location, LocationHasher};

use crate::kernel::{self, Dentry, Superblock, Untyped, verified_once};

/// A record's longest path, and as much again above a bind mount.
const MAX_HASHED_BYTES: u64 = 8192;
/// Leaves room for waiting out renames.
const MAX_STEPS: u32 = 1 << 17;

/// Each step hashes one word: a name's length, or eight of its bytes.
#[repr(C)]
struct Walk {
    hasher: LocationHasher,
    /// Length of the path so far.
    hashed: u64,
    start: Untyped<Dentry>,
    dentry: Untyped<Dentry>,
    parent: Untyped<Dentry>,
    name: Untyped<u8>,
    /// Bytes of the name still to hash.
    remaining: u64,
    sequence: u64,
}

#[inline(always)]
fn new_hasher() -> LocationHasher {
    LocationHasher::new([
        kernel::instance(|instance| &instance.location_key[0]),
        kernel::instance(|instance| &instance.location_key[1]),
    ])
}

verified_once! {
    fn hash_next_word(walk: &mut Walk) -> u32 {
        let word = if walk.remaining == 0 {
            walk.sequence = walk.dentry.sequence().into();
            walk.parent = walk.dentry.parent();
            if walk.parent == walk.dentry || walk.hashed > MAX_HASHED_BYTES {
                return kernel::STOP;
            }
            walk.name = walk.dentry.name();
            walk.remaining = walk.dentry.name_length().into();
            walk.hashed += walk.remaining + 1;
            walk.remaining
        } else {
            let word;
            (word, walk.name) = walk.name.next_word(walk.remaining);
            walk.remaining = walk.remaining.saturating_sub(8);
            word
        };
        walk.hasher.absorb(word);
        if walk.remaining == 0 {
            if walk.sequence & 1 == 0 && walk.sequence == walk.dentry.sequence().into() {
                walk.dentry = walk.parent;
            } else {
                // Renamed while we read it.
                (walk.dentry, walk.hasher, walk.hashed) = (walk.start, new_hasher(), 0);
            }
        }
        kernel::CONTINUE
    }
}

verified_once! {
    /// Leaves `location` alone if the file has no way to the root.
    pub fn locate(dentry: Untyped<Dentry>, superblock: Untyped<Superblock>, location: &mut Location) -> u32 {
        let mut walk = Walk {
            hasher: new_hasher(),
            hashed: 0,
            start: dentry,
            dentry,
            parent: dentry,
            name: dentry.name(),
            remaining: 0,
            sequence: 0,
        };
        kernel::repeat(MAX_STEPS, &mut walk, |walk, _| hash_next_word(walk));
        if walk.dentry == superblock.root() {
            *location = walk.hasher.finish(superblock.device());
        }
        0
    }
}
