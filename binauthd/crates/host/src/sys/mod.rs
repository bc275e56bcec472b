//! Calls of the C library that have no safe wrapper.

pub(crate) mod mounts;
pub mod socket;

use std::{
    io,
    os::fd::{AsFd, AsRawFd},
};

/// Keeps a long-lived process small: one heap for all threads, in ordinary pages, and large blocks
/// outside it, where freeing returns them at once.
pub fn keep_heap_small() {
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
pub fn resolve_names_without_plugins() {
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

/// Ends the passing of mount events to and from every mount of a detached tree.
pub(crate) fn make_mounts_private(tree: impl AsFd) -> io::Result<()> {
    let attributes = libc::mount_attr {
        attr_set: 0,
        attr_clr: 0,
        propagation: libc::MS_PRIVATE,
        userns_fd: 0,
    };
    // SAFETY: the path is a static string, and the size is that of the live structure.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree.as_fd().as_raw_fd(),
            c"".as_ptr(),
            libc::AT_EMPTY_PATH | libc::AT_RECURSIVE,
            &raw const attributes,
            size_of_val(&attributes),
        )
    };
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

/// Gives this thread a root and working directory of its own, so that it may enter other mounts.
pub fn unshare_working_directory() -> io::Result<()> {
    // SAFETY: only unsharing the table of descriptors could invalidate anything.
    Ok(unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::FS) }?)
}

/// Hands freed memory back to the system, after work that needed much of it for a moment.
pub fn release_free_memory() {
    // SAFETY: has no precondition.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}
