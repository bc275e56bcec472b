//! The `unsafe` code that talking to the hooks needs.

pub mod read_only_page;
pub mod self_test;
pub mod window;

use std::{
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
    ptr::{self, NonNull},
    sync::atomic::{AtomicU64, Ordering},
};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

/// Lets aya carry any plain-data type.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

// SAFETY: `bytemuck::Pod` promises what `aya::Pod` asks: no padding, and any bytes are valid.
unsafe impl<T: bytemuck::Pod> aya::Pod for Plain<T> {}

/// The words of a mappable BPF array. A map update through the system call may tear; these do not.
pub struct SharedWords<const N: usize>(NonNull<[AtomicU64; N]>);

// SAFETY: the mapping is only reached through atomics.
unsafe impl<const N: usize> Send for SharedWords<N> {}

impl<const N: usize> SharedWords<N> {
    pub fn map(array: impl AsFd) -> io::Result<Self> {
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

    pub fn load(&self, index: usize) -> u64 {
        self.words()[index].load(Ordering::SeqCst)
    }

    pub fn store(&self, index: usize, value: u64) {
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
pub fn touch_mapping(file: impl AsFd, access: ProtFlags, extra_flags: u32) -> io::Result<()> {
    let flags = MapFlags::PRIVATE | MapFlags::from_bits_retain(extra_flags);
    // SAFETY: a new mapping at an address of the kernel's choice, which is never accessed.
    unsafe {
        Ok(munmap(
            mmap(ptr::null_mut(), 1, access, flags, file, 0)?,
            1,
        )?)
    }
}

/// Fails once the last reference to the link is gone.
pub(crate) fn open_link(id: u32) -> io::Result<OwnedFd> {
    const LINK_GET_FD_BY_ID: i32 = 30;
    // SAFETY: the ID is all of the command's attributes.
    match unsafe { libc::syscall(libc::SYS_bpf, LINK_GET_FD_BY_ID, &id, size_of_val(&id)) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: a new descriptor, which nothing else owns.
        descriptor => Ok(unsafe { OwnedFd::from_raw_fd(descriptor as i32) }),
    }
}

/// Inserts or replaces entries of a map whose keys and values have these types.
pub(crate) fn update_all<K: bytemuck::Pod, V: bytemuck::Pod>(
    map: BorrowedFd<'_>,
    keys: &[K],
    values: &[V],
) -> io::Result<()> {
    const MAP_UPDATE_BATCH: i32 = 26;
    #[repr(C)]
    struct Attributes<K, V> {
        positions: [u64; 2],
        keys: *const K,
        values: *const V,
        count: u32,
        map: i32,
        flags: [u64; 2],
    }
    let mut attributes = Attributes {
        positions: [0; 2],
        keys: keys.as_ptr(),
        values: values.as_ptr(),
        count: keys.len().min(values.len()) as u32,
        map: map.as_raw_fd(),
        flags: [0; 2],
    };
    let size = size_of_val(&attributes);
    // SAFETY: the kernel only reads the entries, and writes the count.
    match unsafe { libc::syscall(libc::SYS_bpf, MAP_UPDATE_BATCH, &raw mut attributes, size) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
