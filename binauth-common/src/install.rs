//! What the hooks remember of installers, and of the files that those write.

use bytemuck::{Pod, Zeroable};

use crate::event::PathHead;

/// Key of `INSTALLERS` for all the units that have `installs = true`. Every other key is the ID of a
/// `binauth install` process, which this one never is.
pub const UPDATERS: u32 = 1;
pub const MAX_INSTALLERS: u32 = 64;
pub const MAX_WRITTEN: u32 = 1 << 18;
/// How many generations below `binauth install` a process still counts as its descendant.
pub const MAX_ANCESTORS: u32 = 256;

/// Indexes of `INSTALLS`. All but the first are times on the boot clock.
pub mod word {
    /// How many installers there are. Nothing is tracked while there is none.
    pub const COUNT: u32 = 0;
    /// What the updaters wrote before this has been enrolled, and runs by its records alone.
    pub const SETTLED: u32 = 1;
    /// When an updater last moved a directory, which leaves the files in it without records.
    pub const MOVED: u32 = 2;
    /// When a trace last found its ring buffer full.
    pub const TRACE_LOST: u32 = 3;
    /// When a file last found `WRITTEN` full.
    pub const FILE_LOST: u32 = 4;
    pub const LEN: u32 = 5;
}

/// Value of `INSTALLERS`. Both are times on the boot clock.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Installer {
    /// Tells it from an earlier or a later process with the same ID.
    pub since: u64,
    /// When it first connected to systemd, or 0.
    pub called_systemd: u64,
}

/// Key of `WRITTEN`. It outlasts the inode's stay in memory, which a cache entry does not.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct FileKey {
    pub number: u64,
    pub device: u32,
    pub generation: u32,
}

/// Value of `WRITTEN`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Authorship {
    /// When the installer last opened or moved the file.
    pub time: u64,
    /// How many bytes were there before it. Only with none is the content wholly its own.
    pub inherited: u64,
    pub installer: u32,
    /// Nonzero once another process has written, moved or linked the file.
    pub is_disturbed: u32,
}

/// What an installer did to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Act(pub u16);

impl Act {
    /// Opened it for writing, or moved or linked something there.
    pub const ARRIVAL: Self = Self(1);
    /// Removed it, or moved or linked it elsewhere.
    pub const DEPARTURE: Self = Self(2);
}

/// Starts a trace, which tells the daemon where to look. The path's names follow it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct TraceHead {
    pub time: u64,
    pub installer: u32,
    pub act: Act,
    pub profile: u16,
    pub path: PathHead,
}
