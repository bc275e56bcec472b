//! The kinds of filesystem that can be trusted, and the image files that some are stored in.

use bytemuck::{Pod, Zeroable};

macro_rules! local_kinds {
    ($($name:literal = $magic:literal,)+) => {
        /// The magic number of a kind of filesystem whose content changes only through this kernel.
        pub fn local_magic(kind: &str) -> Option<u32> {
            match kind {
                $($name => Some($magic),)+
                _ => None,
            }
        }

        /// Whether [`local_magic`] gives this number.
        #[inline(always)]
        pub fn is_local(magic: u64) -> bool {
            $(magic == $magic)||+
        }
    };
}

local_kinds! {
    "bcachefs" = 0xca45_1a4e,
    "btrfs" = 0x9123_683e,
    "devtmpfs" = 0x0102_1994,
    "erofs" = 0xe0f5_e1e2,
    "exfat" = 0x2011_bab0,
    "ext2" = 0xef53,
    "ext3" = 0xef53,
    "ext4" = 0xef53,
    "f2fs" = 0xf2f5_2010,
    "iso9660" = 0x9660,
    "jfs" = 0x3153_464a,
    // The hooks also ask this of the filesystem beneath.
    "overlay" = 0x794c_7630,
    "ramfs" = 0x8584_58f6,
    "squashfs" = 0x7371_7368,
    "tmpfs" = 0x0102_1994,
    "ubifs" = 0x2405_1905,
    "vfat" = 0x4d44,
    "xfs" = 0x5846_5342,
    "zfs" = 0x2fc1_2fc1,
}

/// As a key of `FILESYSTEMS`: every tmpfs and ramfs of root's that has no entry of its own. They
/// have no device that the daemon would have to vet.
pub const IN_MEMORY: u32 = 0;

/// What a filesystem is stored in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Backing(u32);

impl Backing {
    /// A disk, memory or a server.
    pub const DEVICE: Self = Self(0);
    /// A file of root's. Digests are kept only while it has an [`Image`] and nobody has written it.
    pub const IMAGE: Self = Self(1);
    /// A file that has lost its name, so that its owner is unknown. It is trusted only if it got an
    /// [`Image`] before that.
    pub const DELETED_IMAGE: Self = Self(2);
}

/// Value of `IMAGES`, whose key is the device number of the filesystem that is stored in the file.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Image {
    /// The address of the file's inode, which lives as long as that filesystem.
    pub inode: u64,
    /// That of the file's cache entry when the filesystem was vetted.
    pub version: u64,
}
