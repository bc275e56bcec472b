//! What the hooks tell the daemon, through the ring buffers `EVENTS` and `RUNS`.

use bytemuck::{Pod, Zeroable};

use crate::{Words, named_enum};

named_enum! {
    /// Where a decision was made.
    Hook {
        Exec = "exec",
        Mmap = "mmap",
        Mprotect = "mprotect",
        Write = "write",
        /// An interpreter took the file as code.
        Script = "script",
        Open = "open",
        Module = "module",
        Kexec = "kexec",
        Ptrace = "ptrace",
        Bpf = "bpf",
        /// Any other system call.
        Call = "call",
        /// No hook, but the watch over the kernel.
        Watch = "watch",
    }
}

named_enum! {
    /// What ended a cache entry's authentication.
    Cause {
        Write = "write",
        Truncate = "truncate",
        Rename = "rename",
        Free = "free",
    }
}

named_enum! {
    Kind {
        Denied = "denied",
        WouldDeny = "would-deny",
        /// A hook hashed this file and allowed it, so the host uses it.
        Used = "used",
        /// The file at this path, which had an entry, is being written or replaced.
        Changed = "changed",
        /// This version of the file has passed for the first time. In a workspace it has no digest.
        Ran = "ran",
        /// An allowed start of a program, in a profile that logs those.
        Started = "started",
        /// The day's first use of this file or, for a program, its first in this cgroup.
        Seen = "seen",
    }
}

/// Room for one name and its NUL.
pub const NAME_ROOM: usize = 256;
/// Most paths travel in small events, which keeps the ring buffer deep.
pub const SHORT_NAMES: usize = 128 + NAME_ROOM;
pub const CGROUP_NAMES: usize = 192 + NAME_ROOM;
pub const LONG_NAMES: usize = 4096 + NAME_ROOM;
pub const ARGUMENTS: usize = 768 + NAME_ROOM;
/// The login user and the session of a process that no login started.
pub const UNSET: u32 = u32::MAX;

/// Ends every event, if the setting is on.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Arguments {
    pub length: u64,
    /// The first arguments, each ended by a NUL.
    pub bytes: [u8; ARGUMENTS],
}

/// Precedes the names of a path, which run from the file up to the filesystem's root, each ended
/// by a NUL.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct PathHead {
    pub device: u32,
    pub length: u16,
    /// Nonzero if the names reach the root.
    pub complete: u16,
}

/// Starts every event. The file's names follow it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct EventHead {
    /// Nanoseconds since boot, counting suspend.
    pub time: u64,
    pub inode: u64,
    /// All zero if the hook had no digest.
    pub digest: Words,
    /// The ID of the image of the caller's container, or zeros.
    pub image: Words,
    pub pid: u32,
    pub parent_pid: u32,
    pub uid: u32,
    pub login_uid: u32,
    pub session: u32,
    pub kind: u8,
    pub hook: u8,
    pub reason: u8,
    pub profile: u8,
    pub parent_name: [u8; 16],
    pub terminal: [u8; 16],
    /// The file's [`crate::decision::Layer`].
    pub layer: u16,
    /// How many programs the process and its ancestors had run before, wrapped.
    pub execs: u16,
    pub cgroup_length: u32,
    /// The outer names of the process's cgroup, from the root down, each ended by a NUL.
    pub cgroup_names: [u8; CGROUP_NAMES],
    pub exe: PathHead,
    pub exe_names: [u8; SHORT_NAMES],
    pub file: PathHead,
}
