//! Profiles as the kernel holds them, and how cgroups are bound to them.

use bytemuck::{Pod, Zeroable};

use crate::mix;

/// What is turned on. Hooks and code for the rest are never loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Features(pub u64);

impl Features {
    pub const NONE: Self = Self(0);

    // Of one profile. For a set of hooks, of any profile.
    pub const ALWAYS_ENFORCE: Self = Self(1 << 8);
    pub const ALWAYS_AUDIT: Self = Self(1 << 9);
    pub const CONTAINERS: Self = Self(1 << 10);
    pub const ROLES: Self = Self(1 << 11);
    pub const ANY_LOCATION: Self = Self(1 << 12);
    pub const WORKSPACES: Self = Self(1 << 13);
    pub const SCRIPTS: Self = Self(1 << 14);
    pub const MEMORY: Self = Self(1 << 15);
    pub const KERNEL: Self = Self(1 << 16);
    pub const BPF: Self = Self(1 << 17);
    pub const RAW_MEMORY: Self = Self(1 << 18);
    pub const AUDIT_SCRIPTS: Self = Self(1 << 19);
    pub const AUDIT_MEMORY: Self = Self(1 << 20);
    pub const AUDIT_KERNEL: Self = Self(1 << 21);
    pub const AUDIT_BPF: Self = Self(1 << 22);
    pub const AUDIT_RAW_MEMORY: Self = Self(1 << 23);
    /// Each allowed start of a program is reported.
    pub const RUNS: Self = Self(1 << 24);
    /// What its processes write is enrolled.
    pub const INSTALLS: Self = Self(1 << 25);
    /// Containers run what their images shipped, enrolled or not.
    pub const ANY_IMAGE: Self = Self(1 << 26);
    /// Its containers build images, and so run whatever is not banned.
    pub const BUILDS: Self = Self(1 << 27);

    // Of the host.
    /// Some cgroup has another profile than the host's.
    pub const BINDINGS: Self = Self(1 << 32);
    /// Some user's sessions have another profile than the host's.
    pub const LOGINS: Self = Self(1 << 51);
    /// Some profile has each user's own home as a workspace.
    pub const HOMES: Self = Self(1 << 52);
    /// Some profile has the containers that users run by themselves.
    pub const ROOTLESS: Self = Self(1 << 53);
    /// The hooks follow what installers remove, link and ask of systemd.
    pub const INSTALLERS: Self = Self(1 << 50);
    /// The layout of overlayfs is known.
    pub const OVERLAY: Self = Self(1 << 33);
    /// A hook can hash a file while it is being opened.
    pub const HASH_AT_OPEN: Self = Self(1 << 34);
    pub const PINS: Self = Self(1 << 35);
    pub const SEAL: Self = Self(1 << 36);
    pub const AUDIT_SEAL: Self = Self(1 << 37);
    /// Report each version of each file that passes.
    pub const MEASURE: Self = Self(1 << 38);
    /// The kernel has `AT_EXECVE_CHECK`.
    pub const EXEC_CHECK: Self = Self(1 << 39);
    /// Stands for the hooks that are always attached.
    pub const CORE: Self = Self(1 << 40);
    /// Interpreters are refused enrolled scripts that have changed.
    pub const CHANGED_SCRIPTS: Self = Self(1 << 41);
    /// The configuration lists `uncached_mounts`.
    pub const UNCACHED_MOUNTS: Self = Self(1 << 42);
    /// Events carry the caller's arguments.
    pub const ARGUMENTS: Self = Self(1 << 43);
    /// The watch over the kernel can lock it.
    pub const LOCK: Self = Self(1 << 48);
    /// With the hooks that carry a lock out.
    pub const FOR_LOCK: Self = Self::LOCK.union(Self::KERNEL).union(Self::BPF);

    /// Those that ask which program a process runs.
    pub const BY_PROGRAM: Self = Self::SCRIPTS
        .union(Self::MEMORY)
        .union(Self::BPF)
        .union(Self::PINS)
        .union(Self::SEAL);

    /// Those that the default settings do without. A lean build of the hooks lacks their code, which
    /// the verifier would take time over even though it is dead.
    pub const ON_REQUEST: Self = Self::BY_PROGRAM
        .union(Self::CONTAINERS)
        .union(Self::ROLES)
        .union(Self::ANY_LOCATION)
        .union(Self::WORKSPACES)
        .union(Self::RAW_MEMORY)
        .union(Self::RUNS)
        .union(Self::INSTALLS)
        .union(Self::ANY_IMAGE)
        .union(Self::BUILDS)
        .union(Self::ROOTLESS)
        .union(Self::BINDINGS)
        .union(Self::LOGINS)
        .union(Self::HOMES)
        .union(Self::MEASURE)
        .union(Self::UNCACHED_MOUNTS)
        .union(Self::ARGUMENTS)
        .union(Self::LOCK);

    #[inline(always)]
    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub const fn union_if(self, condition: bool, other: Self) -> Self {
        if condition { self.union(other) } else { self }
    }

    pub const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Whether any of these rules is on where the daemon has to hash their files in advance.
    pub const fn are_unhashed_at_open(self, rules: Self) -> bool {
        self.has_any(rules) && !self.has_any(Self::HASH_AT_OPEN)
    }

    #[inline(always)]
    pub const fn has_any(self, of: Self) -> bool {
        self.0 & of.0 != 0
    }
}

/// A profile's number and its features.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Profile(pub u32);

impl Profile {
    /// How many there may be. The host's is number 0.
    pub const MAX: usize = 64;
    pub const BITS: u32 = 28;
    /// As a binding: the cgroup keeps its parent's profile.
    pub const OF_PARENT: Self = Self(u32::MAX);

    pub fn new(number: u8, features: Features) -> Self {
        Self(u32::from(number) | features.0 as u32)
    }

    #[inline(always)]
    pub fn number(self) -> u8 {
        self.0 as u8
    }

    #[inline(always)]
    pub fn features(self) -> Features {
        Features(u64::from(self.0 & !0xff))
    }

    #[inline(always)]
    pub fn has(self, any_of: Features) -> bool {
        self.features().has_any(any_of)
    }

    #[inline(always)]
    pub fn enforces(self, host_enforces: bool) -> bool {
        self.has(Features::ALWAYS_ENFORCE) || host_enforces && !self.has(Features::ALWAYS_AUDIT)
    }
}

/// Cgroups deeper than this have their ancestor's profile.
pub const MAX_CGROUP_LEVELS: u32 = 32;
pub const MAX_BINDINGS: u32 = 4096;

/// Key of `BINDINGS`: a hash of a cgroup's path or last name, or of the start of either.
///
/// Only root makes the names that are looked up, so nobody can choose a collision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Pattern(u64);

impl Pattern {
    pub const EMPTY: Self = Self(0x243f_6a88_85a3_08d3);
    /// Stands for the processes whose root directory is on a user's own overlay.
    pub const ROOTLESS: Self = Self(0x1319_8a2e_0370_7344);

    #[inline(always)]
    pub fn then(self, byte: u8) -> Self {
        Self(mix(self.0, byte.into(), 0x9e37_79b9_7f4a_7c15))
    }

    /// Stands for any rest of the name that ends in `extension`, which may be [`Self::EMPTY`].
    #[inline(always)]
    pub fn then_anything(self, extension: Self) -> Self {
        Self(mix(self.0, extension.0, 0xc2b2_ae3d_27d4_eb4f))
    }

    /// Stands for the login sessions of this user.
    #[inline(always)]
    pub fn of_user(uid: u32) -> Self {
        Self(mix(Self::EMPTY.0, uid.into(), 0x1656_67b1_9e37_79f9))
    }

    /// The same for the members of this group.
    #[inline(always)]
    pub fn of_group(gid: u32) -> Self {
        Self(mix(Self::EMPTY.0, gid.into(), 0x27d4_eb2f_1656_67c5))
    }

    /// From text with at most one `*`, after which comes nothing or an extension.
    pub fn of(text: &str) -> Self {
        let literal = |text: &str| text.bytes().fold(Self::EMPTY, Self::then);
        match text.split_once('*') {
            Some((start, extension)) => literal(start).then_anything(literal(extension)),
            None => literal(text),
        }
    }
}
