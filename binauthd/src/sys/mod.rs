//! The only `unsafe` code in user space.

pub(crate) mod self_test;
pub(crate) mod socket;

use std::{
    io,
    os::fd::AsFd,
    ptr::{self, NonNull},
    sync::atomic::{AtomicU64, Ordering},
};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

/// Lets aya carry any plain-data type.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Plain<T>(pub(crate) T);

// SAFETY: `bytemuck::Pod` promises what `aya::Pod` asks: no padding, and any bytes are valid.
unsafe impl<T: bytemuck::Pod> aya::Pod for Plain<T> {}

/// The words of a mappable BPF array. A map update through the system call may tear; these do not.
pub(crate) struct SharedWords<const N: usize>(NonNull<[AtomicU64; N]>);

// SAFETY: the mapping is only reached through atomics.
unsafe impl<const N: usize> Send for SharedWords<N> {}

impl<const N: usize> SharedWords<N> {
    pub(crate) fn map(array: impl AsFd) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice.
        let address = unsafe { mmap(ptr::null_mut(), N * 8, access, MapFlags::SHARED, array, 0) }?;
        NonNull::new(address.cast())
            .map(Self)
            .ok_or(io::ErrorKind::AddrNotAvailable.into())
    }

    fn words(&self) -> &[AtomicU64; N] {
        // SAFETY: mapped, aligned and `N` words long until `self` is dropped.
        unsafe { self.0.as_ref() }
    }

    pub(crate) fn load(&self, index: usize) -> u64 {
        self.words()[index].load(Ordering::SeqCst)
    }

    pub(crate) fn store(&self, index: usize, value: u64) {
        self.words()[index].store(value, Ordering::SeqCst);
    }
}

impl<const N: usize> Drop for SharedWords<N> {
    fn drop(&mut self) {
        // SAFETY: our own mapping, which nothing refers to any more.
        let _ = unsafe { munmap(self.0.as_ptr().cast(), N * 8) };
    }
}

/// Maps a file and unmaps it at once, for the sake of the hook that this runs.
pub(crate) fn touch_mapping(
    file: impl AsFd,
    access: ProtFlags,
    extra_flags: u32,
) -> io::Result<()> {
    let flags = MapFlags::PRIVATE | MapFlags::from_bits_retain(extra_flags);
    // SAFETY: a new mapping at an address of the kernel's choice, which is never accessed.
    unsafe {
        Ok(munmap(
            mmap(ptr::null_mut(), 1, access, flags, file, 0)?,
            1,
        )?)
    }
}

/// Keeps a long-lived process small: one heap for all threads, in ordinary pages, and large blocks
/// outside it, where freeing returns them at once.
pub(crate) fn keep_heap_small() {
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    #[cfg(target_env = "gnu")]
    for (parameter, value) in [(libc::M_ARENA_MAX, 1), (libc::M_MMAP_THRESHOLD, 256 << 10)] {
        // SAFETY: has no precondition.
        unsafe { libc::mallopt(parameter, value) };
    }
}

/// Has host names looked up in /etc/hosts and DNS alone. The C library has those built in; any
/// other source is a plugin of the host's own C library, which a static program cannot load safely.
/// Call it before starting a thread.
pub(crate) fn resolve_names_without_plugins() {
    #[cfg(target_env = "gnu")]
    {
        use std::ffi::{c_char, c_int};
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
        }
        // SAFETY: declared as in <nss.h>, and both strings are static.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    }
}

/// Gives this thread a root and working directory of its own, so that it may enter other mounts.
pub(crate) fn unshare_working_directory() -> io::Result<()> {
    // SAFETY: only unsharing the table of descriptors could invalidate anything.
    Ok(unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::FS) }?)
}

/// Hands freed memory back to the system, after work that needed much of it for a moment.
pub(crate) fn release_free_memory() {
    // SAFETY: has no precondition.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}
