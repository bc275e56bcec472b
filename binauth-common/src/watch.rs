//! What crosses between the daemon and the programs that watch the kernel.

use bytemuck::{Pod, Zeroable};

/// Names the layout of the watch's pinned maps, of what is kept in them, and of its attached
/// programs. Raise it when one changes, and the next daemon takes a fresh baseline.
pub const VERSION: u32 = 1;

/// The most bytes that one run of the reader copies.
pub const WINDOW: usize = 64 << 10;

/// Where the reader leaves kernel memory.
#[repr(C)]
pub struct Window {
    pub bytes: [u8; WINDOW],
    /// The reader obeys only a caller that knows this. The seal guards maps, but not programs.
    pub token: u64,
}

/// What the reader returns when it has copied.
pub const COPIED: u32 = 1;

/// A piece of what outlives a daemon. With its key it fits the largest allocation of a hash map.
pub type Chunk = [u8; 4000];

/// Byte offsets within kernel structures.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Offsets {
    pub symbol_address: u32,
    pub symbol_name: u32,
    pub symbol_module: u32,
    pub module_name: u32,
    pub task_cred: u32,
    pub task_pid: u32,
    pub task_name: u32,
    pub task_start: u32,
    pub task_execs: u32,
    pub cred_uid: u32,
    pub cred_euid: u32,
    pub cred_suid: u32,
}

impl Offsets {
    /// Each field's name in BTF, in order.
    pub const NAMES: [&str; 12] = [
        "kallsym_iter.value",
        "kallsym_iter.name",
        "kallsym_iter.module_name",
        "module.name",
        "task_struct.real_cred",
        "task_struct.tgid",
        "task_struct.comm",
        "task_struct.start_time",
        "task_struct.self_exec_id",
        "cred.uid",
        "cred.euid",
        "cred.suid",
    ];
}

/// What an attached program tells the daemon.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Notice {
    pub kind: u32,
    pub pid: u32,
    /// Nanoseconds since boot, counting suspend.
    pub time: u64,
    /// Of the module or the task.
    pub address: u64,
    /// Likewise. It ends with a NUL.
    pub name: [u8; 64],
}

impl Notice {
    /// The kernel has been offered a module.
    pub const MODULE_OFFERED: u32 = 0;
    /// A module's code is about to run.
    pub const MODULE_STARTS: u32 = 1;
    /// A task is root, and no call made it so.
    pub const BECAME_ROOT: u32 = 2;
}
