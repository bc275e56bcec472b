//! The daemon's view of the map into which the watch's reader copies kernel memory.

use std::{
    io,
    os::fd::AsFd,
    ptr::{self, NonNull},
};

use binauth_common::watch::{WINDOW, Window};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

pub struct MappedWindow(NonNull<Window>);

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for MappedWindow {}

impl MappedWindow {
    pub fn map(array: impl AsFd, token: u64) -> io::Result<Self> {
        let (size, access) = (size_of::<Window>(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: a new mapping at an address of the kernel's choice.
        let address = unsafe { mmap(ptr::null_mut(), size, access, MapFlags::SHARED, array, 0) }?;
        let window: NonNull<Window> =
            NonNull::new(address.cast()).ok_or(io::ErrorKind::AddrNotAvailable)?;
        // SAFETY: mapped, aligned and large enough.
        unsafe { (*window.as_ptr()).token = token };
        Ok(Self(window))
    }

    /// Copies the start of the window, or as much as there is.
    pub fn copy_to(&self, buffer: &mut [u8]) {
        type Line = [u64; 16];
        let length = buffer.len().min(WINDOW);
        let (lines, rest) = buffer[..length].as_chunks_mut::<{ size_of::<Line>() }>();
        // SAFETY: the index is within the window, which is aligned. The kernel writes there, so
        // every read is a real one.
        let line = |index| unsafe { self.0.cast::<Line>().add(index).read_volatile() };
        for (index, bytes) in lines.iter_mut().enumerate() {
            *bytes = bytemuck::cast(line(index));
        }
        if !rest.is_empty() {
            rest.copy_from_slice(&bytemuck::bytes_of(&line(lines.len()))[..rest.len()]);
        }
    }
}

impl Drop for MappedWindow {
    fn drop(&mut self) {
        // SAFETY: our own mapping, which nothing refers to any more.
        let _ = unsafe { munmap(self.0.as_ptr().cast(), size_of::<Window>()) };
    }
}
