//! What the hooks ask the daemon about containers, and its answers.
//!
//! A hook cannot wait. So it leaves a [`Question`], and has the system call start again: at once, or
//! when the daemon has answered and continued a caller that it has stopped.

use bytemuck::{Pod, Zeroable};

use crate::{Words, location::Location};

/// What a container may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Admission(u32);

impl Admission {
    /// The code of its image, for as long as that is enrolled.
    pub const IF_ENROLLED: Self = Self(0);
    /// What its image shipped, enrolled or not.
    pub const ANY_IMAGE: Self = Self(1);
    pub const NOTHING: Self = Self(2);
}

/// Value of `OVERLAYS`. The key is the address of the overlay's superblock, since the kernel gives
/// a device number away before any hook hears that it is free.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Binding {
    /// The image's ID, or zeros if no runtime's store names one.
    pub image: Words,
    /// Stands for the image in [`Location::image`].
    pub key: u64,
    pub device: u32,
    pub admission: Admission,
}

/// Key of `COPIES`: whether the images at this location shipped this content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Content {
    pub images: Location,
    pub digest: Words,
}

/// The value of `COPIES` for a yes. Any other is the boot time until which a no stands.
pub const SHIPPED: u64 = u64::MAX;

/// Value of `QUESTIONS`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Question {
    /// The key in `OVERLAYS`.
    pub overlay: u64,
    /// At [`Location::NOWHERE`] if the question is which image the overlay is of.
    pub content: Content,
    pub size: u64,
    pub device: u32,
    pub pid: u32,
    pub thread: u32,
    pub profile: u16,
    /// Nonzero if the host's root made the overlay.
    pub is_roots: u8,
    /// Nonzero if the caller is stopped.
    pub is_stopped: u8,
}
