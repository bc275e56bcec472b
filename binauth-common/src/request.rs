//! How the daemon asks the hooks about an open file.
//!
//! It stores a [`Request`] under its thread ID in `REQUESTS` and maps the file with [`MAP_REQUEST`].
//! The `mmap_file` hook then answers in place.

use bytemuck::{Pod, Zeroable};

use crate::Words;

/// `MAP_EXECUTABLE`, which the kernel ignores.
pub const MAP_REQUEST: u32 = 0x1000;

/// How long one [`Op::BEGIN`] keeps the daemon's descriptor from counting as a reader.
pub const LOAN_NANOSECONDS: u64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Op(u32);

impl Op {
    /// Make an entry, and give its digest or the version that a new digest would belong to.
    pub const BEGIN: Self = Self(1);
    /// Take this digest of this version.
    pub const FINISH: Self = Self(2);
    /// Guard a file that was mapped before the hooks could see it.
    pub const GUARD: Self = Self(3);
    /// Hash the file as a hook would.
    pub const HASH: Self = Self(4);
    /// The next refusal of this thread is the canary: answer, and report no event.
    pub const CANARY: Self = Self(5);
    /// Give, as the version, the word by which the seal knows this file or directory.
    pub const IDENTIFY: Self = Self(6);
    /// Give, as the version, the file's layer, and in the high half the trust in what holds it. The
    /// digest starts with its location.
    pub const DESCRIBE: Self = Self(7);
    /// For an overlay's file: check that the file beneath it leads back to the overlay.
    pub const CHECK_BACKING: Self = Self(8);
    /// Notice writes to this image file. The version holds the device number of the filesystem in
    /// it, and in the high half how many of the file's writers belong to that mount.
    pub const WATCH_IMAGE: Self = Self(9);
    /// Give, as the start of the digest, the file's [`crate::install::Authorship`].
    pub const AUTHORSHIP: Self = Self(10);
    /// Count the file as written by the installer that the version names.
    pub const ATTRIBUTE: Self = Self(11);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Answer(u32);

impl Answer {
    /// No hook ran.
    pub const NONE: Self = Self(0);
    pub const DONE: Self = Self(1);
    /// The entry's digest is missing or out of date.
    pub const STALE: Self = Self(2);
    /// The file has a writer.
    pub const BUSY: Self = Self(3);
    /// The file gets no entry, or could not be hashed with SHA-256.
    pub const DECLINED: Self = Self(4);
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Request {
    /// Which set of programs should answer; two are attached during a restart.
    pub instance: u64,
    pub op: Op,
    pub answer: Answer,
    pub version: u64,
    pub digest: Words,
}
