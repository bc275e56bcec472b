//! The policy as the kernel holds it.

use bytemuck::{Pod, Zeroable};

use crate::{Words, filesystem::Backing, location::Location};

/// Value of `PLACES`: the sizes worth hashing at a location.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Place {
    pub smallest: u64,
    pub largest: u64,
    /// Outside it the location has no record, and so nothing there counts as modified.
    pub lifetime: Lifetime,
}

impl Place {
    /// The largest file that a record of unknown size admits. Bounds the hashing it can cause.
    pub const MAX_UNKNOWN_SIZE: u64 = 1 << 30;

    pub fn for_record(size: Option<u64>) -> Self {
        Self {
            smallest: size.unwrap_or(0),
            largest: size.unwrap_or(Self::MAX_UNKNOWN_SIZE),
            lifetime: Lifetime::since(0),
        }
    }

    pub fn merged(self, other: Self) -> Self {
        Self {
            smallest: self.smallest.min(other.smallest),
            largest: self.largest.max(other.largest),
            lifetime: self.lifetime.shared(),
        }
    }

    #[inline(always)]
    pub fn admits(&self, size: u64) -> bool {
        self.smallest <= size && size <= self.largest
    }
}

/// What a rule says about its content at its location.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Grant(pub u64);

impl Grant {
    /// May run, with the privileges that further rules give it.
    pub const RUN: Self = Self(1);
    /// May run, whatever privileges the file has.
    pub const RUN_UNCHECKED: Self = Self(2);
    /// May run once the file has been deleted.
    pub const RUN_DELETED: Self = Self(3);
    /// Never runs. Stored under [`Location::ANYWHERE`].
    pub const BANNED: Self = Self(4);
    /// May run as the private copy that a container runtime makes of itself.
    pub const RUN_COPY: Self = Self(5);
    /// Has at least one [`Self::mark`].
    pub const MARKED: Self = Self(6);
    /// Some record of this content has a deadline, which a cached verdict would outlast. Stored
    /// under [`Location::ANYWHERE`].
    pub const TEMPORARY: Self = Self(10);

    // These hold of a location, and are stored with [`NO_DIGEST`].
    /// Opens for reading only with enrolled content.
    pub const PINNED: Self = Self(7);
    /// Below this directory, shells may source unenrolled files that only root can write.
    pub const SHELL_CONFIGURATION: Self = Self(8);
    /// Whatever root mounts on this directory is [`Trust::VOLATILE`].
    pub const UNCACHED_MOUNT: Self = Self(9);
    /// At [`Location::image`]: that image has records.
    pub const ENROLLED_IMAGE: Self = Self(11);

    /// Below this directory, anything runs in this profile.
    #[inline(always)]
    pub const fn workspace(profile: u8) -> Self {
        Self(5 << 32 | profile as u64)
    }

    /// This directory is a home, or has homes below it. In this profile, anything runs in one's own.
    #[inline(always)]
    pub const fn homes(profile: u8) -> Self {
        Self(11 << 32 | profile as u64)
    }

    /// Below this directory, interpreters may take anything as code in this profile.
    #[inline(always)]
    pub const fn script_directory(profile: u8) -> Self {
        Self(6 << 32 | profile as u64)
    }

    /// A way to run that holds only for the [`Self::audience`] that further rules name.
    #[inline(always)]
    pub const fn limited(self) -> Self {
        Self(self.0 | 1 << 8)
    }

    /// Stands for every profile that does not demand a role.
    pub const ANY_PROFILE: u8 = u8::MAX;

    #[inline(always)]
    pub const fn audience(profile: u8, audience: Audience) -> Self {
        let (kind, id) = match audience {
            Audience::Anyone => (7, 0),
            Audience::Someone => (8, 0),
            Audience::User(uid) => (9, uid),
            Audience::Group(gid) => (10, gid),
        };
        Self((profile as u64) << 40 | kind << 32 | id as u64)
    }

    /// One bit of [`crate::program::Marks`].
    #[inline(always)]
    pub const fn mark(bit: u32) -> Self {
        Self(4 << 32 | bit as u64)
    }

    #[inline(always)]
    pub const fn set_user(uid: u32) -> Self {
        Self(1 << 32 | uid as u64)
    }

    #[inline(always)]
    pub const fn set_group(gid: u32) -> Self {
        Self(2 << 32 | gid as u64)
    }

    #[inline(always)]
    pub const fn capability(number: u32) -> Self {
        Self(3 << 32 | number as u64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    Anyone,
    /// There are rules for users or groups.
    Someone,
    User(u32),
    Group(u32),
}

pub const NO_DIGEST: Words = [0; 4];

/// Key of `RULES`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Rule {
    pub location: Location,
    pub digest: Words,
    pub grant: Grant,
}

/// Value of `RULES`: the generations in which the rule holds. The daemon writes a change against
/// the next generation and then advances one word, so processes see all of it or none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Lifetime {
    pub since: u32,
    pub until: u32,
    /// How many records rely on this entry. Only the daemon reads it.
    pub records: u32,
    /// Seconds since boot, counting suspend, from which it no longer holds in any generation.
    pub deadline: u32,
}

impl Lifetime {
    pub const NO_DEADLINE: u32 = u32::MAX;

    /// That of an entry which one record relies on.
    #[inline(always)]
    pub fn since(generation: u32) -> Self {
        Self {
            since: generation,
            until: u32::MAX,
            records: 1,
            deadline: Self::NO_DEADLINE,
        }
    }

    /// With one more record.
    pub fn shared(self) -> Self {
        Self {
            records: self.records + 1,
            ..self
        }
    }

    /// With one record fewer. Without any, it ends before `generation`.
    pub fn released(self, generation: u32) -> Self {
        let records = self.records.saturating_sub(1);
        Self {
            until: if records == 0 { generation } else { self.until },
            records,
            ..self
        }
    }

    /// `now` gives nanoseconds since boot.
    #[inline(always)]
    pub fn covers(&self, generation: u32, now: impl FnOnce() -> u64) -> bool {
        self.since <= generation
            && generation < self.until
            && (self.deadline == Self::NO_DEADLINE
                || u64::from(self.deadline) * 1_000_000_000 > now())
    }
}

/// How far a filesystem's content can be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Trust(pub u32);

impl Trust {
    /// Nothing on it runs.
    pub const NONE: Self = Self(0);
    /// Local: a digest holds until the file is written.
    pub const CACHED: Self = Self(1);
    /// Local, but hashed again wherever a hook can hash (`cache = false`).
    pub const REHASHED: Self = Self(2);
    /// Can change behind the kernel's back, so no digest is ever kept.
    pub const VOLATILE: Self = Self(3);
    /// A sealed memfd: immutable, and at no location.
    pub const SEALED: Self = Self(4);
    /// A memfd that can still be written.
    pub const ANONYMOUS: Self = Self(5);
}

/// Value of `FILESYSTEMS`, whose key is the superblock's device number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Filesystem {
    pub trust: Trust,
    /// The superblock's magic number, or 0 for any. Device numbers are reused, and a user's FUSE
    /// mount must not inherit the trust of a tmpfs that the daemon saw a moment earlier.
    pub magic: u32,
    pub backing: Backing,
}

impl Filesystem {
    /// One that is not stored in a file.
    pub const fn new(trust: Trust, magic: u32) -> Self {
        Self {
            trust,
            magic,
            backing: Backing::DEVICE,
        }
    }
}

/// The privileges that a file confers on whoever runs it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(default)
)]
pub struct Privileges {
    /// The owner of a set-user-ID file.
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none"))]
    pub set_user: Option<u32>,
    /// The group of a set-group-ID file.
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none"))]
    pub set_group: Option<u32>,
    /// File capabilities, permitted and inheritable: bit N is capability N.
    pub capabilities: u64,
}

impl Privileges {
    /// The privileges of a file with this mode and ownership.
    #[inline(always)]
    pub fn of_file(mode: u32, owner: u32, group: u32, capabilities: u64) -> Self {
        const SET_USER: u32 = 0o4000;
        // Without the group's execute bit, the set-group-ID bit confers nothing.
        const SET_GROUP: u32 = 0o2010;
        Self {
            set_user: (mode & SET_USER != 0).then_some(owner),
            set_group: (mode & SET_GROUP == SET_GROUP).then_some(group),
            capabilities,
        }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.set_user.is_none() && self.set_group.is_none() && self.capabilities == 0
    }

    /// Whether `allowed` covers all of these.
    pub fn are_within(self, allowed: Self) -> bool {
        self.grants()
            .all(|grant| allowed.grants().any(|own| own == grant))
    }

    /// The rules that allow exactly these privileges.
    pub fn grants(self) -> impl Iterator<Item = Grant> {
        let capabilities = (0..u64::BITS - self.capabilities.leading_zeros())
            .filter(move |number| self.capabilities >> number & 1 != 0)
            .map(Grant::capability);
        (self.set_user.map(Grant::set_user).into_iter())
            .chain(self.set_group.map(Grant::set_group))
            .chain(capabilities)
    }
}
