//! Mappings whose memory is never touched: tests ask only whether the kernel allows them.

use std::{ffi::c_void, fs::File, path::Path, ptr};

use rustix::{
    io::Result,
    mm::{self, MapFlags, MprotectFlags, ProtFlags},
};

const LENGTH: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;

/// An address and a length.
pub(crate) struct Mapping(*mut c_void, usize);

impl Mapping {
    pub(crate) fn new(file: &File, protection: ProtFlags) -> Result<Self> {
        // SAFETY: the kernel picks the address, so no existing memory changes.
        unsafe {
            mm::mmap(
                ptr::null_mut(),
                LENGTH,
                protection,
                MapFlags::PRIVATE,
                file,
                0,
            )
        }
        .map(|address| Self(address, LENGTH))
    }

    #[track_caller]
    pub(crate) fn code(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(
            &File::open(path).unwrap(),
            ProtFlags::READ | ProtFlags::EXEC,
        )
    }

    #[track_caller]
    pub(crate) fn data(path: impl AsRef<Path>) -> Self {
        Self::new(&File::open(path).unwrap(), ProtFlags::READ).unwrap()
    }

    pub(crate) fn anonymous() -> Self {
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: as in `new`.
        let address =
            unsafe { mm::mmap_anonymous(ptr::null_mut(), LENGTH, protection, MapFlags::PRIVATE) };
        Self(address.unwrap(), LENGTH)
    }

    /// One huge page of this file, or of none. The host need not have a page to give.
    pub(crate) fn huge(file: Option<&File>) -> Self {
        let flags = MapFlags::PRIVATE | MapFlags::HUGETLB | MapFlags::NORESERVE;
        let (anywhere, protection) = (ptr::null_mut(), ProtFlags::READ);
        // SAFETY: as in `new`.
        let address = unsafe {
            match file {
                Some(file) => mm::mmap(anywhere, HUGE_PAGE, protection, flags, file, 0),
                None => mm::mmap_anonymous(anywhere, HUGE_PAGE, protection, flags),
            }
        };
        Self(address.unwrap(), HUGE_PAGE)
    }

    pub(crate) fn make_executable(&self) -> Result<()> {
        // SAFETY: the range is ours, and nothing refers into it.
        unsafe { mm::mprotect(self.0, self.1, MprotectFlags::READ | MprotectFlags::EXEC) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and nothing refers into it.
        let _ = unsafe { mm::munmap(self.0, self.1) };
    }
}
