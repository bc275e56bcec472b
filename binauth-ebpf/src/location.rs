//! Finds a file's location by walking up to its filesystem's root. Mounts play no part in that,
//! so no namespace can forge it. Only root's own mounts can lend a file the host's path.

use aya_ebpf::helpers::bpf_get_current_uid_gid;
use binauth_common::{
    decision::MAX_LEVELS_BELOW,
    location::{Location, LocationHasher},
    rules::Grant,
};

use crate::{
    filesystems,
    kernel::{self, Dentry, Mount, Task, Untyped, verified_once},
    policy::place_has,
    target::Target,
};

/// A record's longest path, and as much again above a bind mount.
const MAX_HASHED_BYTES: u32 = 8192;
/// Leaves room for waiting out renames.
const MAX_STEPS: u32 = 1 << 17;

/// Each step hashes one word: a name's length, or eight of its bytes.
#[repr(C)]
struct Walk {
    hasher: LocationHasher,
    /// Null once a walk through mounts has come to the host's root directory.
    start: Untyped<Dentry>,
    dentry: Untyped<Dentry>,
    /// Null for a walk that stays on one filesystem.
    mount: Untyped<Mount>,
    sequence: u32,
    /// Length of the path so far, and of the name at hand.
    hashed: u32,
    length: u32,
    /// Bytes of that name still to hash.
    remaining: u32,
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
            if walk.mount != Untyped::NULL && walk.dentry == walk.mount.root() {
                return leave_mount(walk);
            }
            walk.sequence = walk.dentry.sequence();
            if walk.dentry.parent() == walk.dentry || walk.hashed > MAX_HASHED_BYTES {
                return kernel::STOP;
            }
            walk.length = walk.dentry.name_length();
            walk.remaining = walk.length;
            walk.hashed = walk.hashed.wrapping_add(walk.length).wrapping_add(1);
            walk.length.into()
        } else {
            let word = walk.dentry.name().word(walk.length.wrapping_sub(walk.remaining), walk.remaining);
            walk.remaining = walk.remaining.saturating_sub(8);
            word
        };
        walk.hasher.absorb(word);
        if walk.remaining == 0 {
            let parent = walk.dentry.parent();
            if walk.sequence & 1 == 0 && walk.sequence == walk.dentry.sequence() {
                walk.dentry = parent;
            } else if walk.mount != Untyped::NULL {
                // Renamed while we read it, so it is not where the mounts would have it.
                return kernel::STOP;
            } else {
                // Renamed while we read it.
                (walk.dentry, walk.hasher, walk.hashed) = (walk.start, new_hasher(), 0);
            }
        }
        kernel::CONTINUE
    }
}

#[inline(always)]
fn leave_mount(walk: &mut Walk) -> u32 {
    let parent = walk.mount.parent();
    if walk.dentry == Untyped::<Task>::init().directories().root() {
        walk.start = Untyped::NULL;
        return kernel::STOP;
    }
    if parent == walk.mount {
        return kernel::STOP;
    }
    (walk.dentry, walk.mount) = (walk.mount.point(), parent);
    kernel::CONTINUE
}

/// Leaves `location` alone if the file has no way to the root.
#[inline(always)]
pub fn locate(dentry: Untyped<Dentry>, device: u32, location: &mut Location) {
    locate_through(dentry, Untyped::NULL, device, location);
}

verified_once! {
    /// With a mount, this goes on through mount points to the host's root directory, and gives the
    /// location that stands for the file's whole path on the host.
    pub fn locate_through(dentry: Untyped<Dentry>, mount: Untyped<Mount>, device: u32, location: &mut Location) -> u32 {
        let mut walk = Walk {
            hasher: new_hasher(),
            hashed: 0,
            start: dentry,
            dentry,
            mount,
            length: 0,
            remaining: 0,
            sequence: 0,
        };
        kernel::repeat(MAX_STEPS, &mut walk, |walk, _| hash_next_word(walk));
        let superblock = walk.dentry.superblock();
        let (has_arrived, device) = if walk.mount == Untyped::NULL {
            (walk.dentry == superblock.root(), device)
        } else {
            (walk.start == Untyped::NULL, superblock.device())
        };
        if has_arrived {
            *location = walk.hasher.finish(device);
        }
        0
    }
}

/// Whether a directory above the file, on its own filesystem, has this rule.
#[inline(always)]
pub fn is_below(target: &Target, grant: Grant) -> bool {
    is_below_rule(target, grant.0) != 0
}

verified_once! {
    fn is_below_rule(target: &Target, grant: u64) -> u32 {
        if !filesystems::has_locations(target.outer) {
            return 0;
        }
        let (mut dentry, mut location) = (target.dentry, Location::NOWHERE);
        for _ in 0..MAX_LEVELS_BELOW {
            if dentry.parent() == dentry {
                break;
            }
            dentry = dentry.parent();
            locate(dentry, dentry.superblock().device(), &mut location);
            if place_has(location.0, location.1, grant) != 0 {
                return 1;
            }
        }
        0
    }
}

verified_once! {
    /// Whether the file is in the caller's own home. A home is the topmost directory, at or below one
    /// with that rule, which is not root's.
    pub fn is_at_home(target: &Target) -> u32 {
        if !filesystems::has_locations(target.outer) {
            return 0;
        }
        let (mut dentry, mut location, mut owner) = (target.dentry, Location::NOWHERE, 0);
        for _ in 0..MAX_LEVELS_BELOW {
            if dentry.parent() == dentry {
                break;
            }
            dentry = dentry.parent();
            owner = owner_unless_root(dentry, owner);
            locate(dentry, dentry.superblock().device(), &mut location);
            if place_has(location.0, location.1, Grant::homes(target.profile.number()).0) != 0 {
                return (owner == bpf_get_current_uid_gid() as u32).into();
            }
        }
        0
    }
}

verified_once! {
    fn owner_unless_root(directory: Untyped<Dentry>, otherwise: u32) -> u32 {
        Some(directory.inode().owner()).filter(|&owner| owner != 0).unwrap_or(otherwise)
    }
}
