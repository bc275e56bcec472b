//! Finds a file's location by walking up to its filesystem's root. Mounts play no part, so no
//! namespace can forge it.

use binauth_common::location::{Location, LocationHasher};

use crate::kernel::{self, Dentry, Steps, Superblock, Untyped};

/// A record's longest path, and as much again above a bind mount.
const MAX_HASHED_BYTES: u64 = 8192;
/// Leaves room for waiting out renames.
const MAX_STEPS: u32 = 1 << 17;

/// Each step hashes one word: a name's length, or eight of its bytes.
struct Walk {
    hasher: LocationHasher,
    /// Length of the path so far.
    hashed: u64,
    start: Untyped<Dentry>,
    root: Untyped<Dentry>,
    dentry: Untyped<Dentry>,
    parent: Untyped<Dentry>,
    name: Untyped<u8>,
    /// Bytes of the name still to hash.
    remaining: u64,
    sequence: u64,
}

#[inline(always)]
fn new_hasher(zero: u64) -> LocationHasher {
    LocationHasher::new([
        kernel::instance(|instance| &instance.location_key[0]) ^ zero,
        kernel::instance(|instance| &instance.location_key[1]) ^ zero,
    ])
}

impl Steps for Walk {
    #[inline(always)]
    fn step(&mut self, _: u32) -> bool {
        if self.remaining == 0 {
            self.sequence = self.dentry.sequence().into();
            self.parent = self.dentry.parent();
            if self.parent == self.dentry || self.hashed > MAX_HASHED_BYTES {
                return true;
            }
            self.name = self.dentry.name();
            self.remaining = self.dentry.name_length().into();
            self.hasher.absorb(self.remaining);
            self.hashed += self.remaining + 1;
            return false;
        }
        let (word, rest) = self.name.next_word(self.remaining);
        self.hasher.absorb(word);
        self.name = rest;
        self.remaining = self.remaining.saturating_sub(8);
        if self.remaining == 0 {
            if self.sequence & 1 == 0 && self.sequence == self.dentry.sequence().into() {
                self.dentry = self.parent;
            } else {
                // Renamed while we read it.
                self.dentry = self.start;
                self.hasher = new_hasher(0);
                self.hashed = 0;
            }
        }
        false
    }
}

#[inline(never)]
pub fn find(dentry: Untyped<Dentry>, superblock: Untyped<Superblock>, location: &mut Location) {
    let zero = kernel::unknown_zero();
    let mut walk = Walk {
        hasher: new_hasher(zero),
        hashed: zero,
        start: dentry,
        root: superblock.root(),
        dentry,
        parent: dentry,
        name: dentry.name(),
        remaining: zero,
        sequence: zero,
    };
    kernel::run(&mut walk, MAX_STEPS);
    *location = if walk.dentry == walk.root {
        walk.hasher.finish(superblock.device())
    } else {
        Location::NOWHERE
    };
}
