//! A page for finding out whether the kernel honours write protection.

use std::{ffi::c_void, io, ptr};

use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect, munmap};

pub struct ReadOnlyPage(*mut c_void);

impl ReadOnlyPage {
    pub fn new() -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice.
        let page = Self(unsafe { mmap_anonymous(ptr::null_mut(), 1, access, MapFlags::PRIVATE) }?);
        // SAFETY: our own mapping. Unless it is written, it is the zero page that everyone shares.
        unsafe {
            page.0.cast::<u8>().write_volatile(1);
            mprotect(page.0, 1, MprotectFlags::READ)?;
        }
        Ok(page)
    }

    /// Asks the kernel to put a number there. Only this CPU's write protection stops it.
    pub fn kernel_can_write(&self) -> io::Result<bool> {
        // SAFETY: our own mapping, to which there is no reference. The read makes the page present,
        // as a write to an absent one faults either way.
        let result = unsafe {
            self.0.cast::<u8>().read_volatile();
            libc::syscall(libc::SYS_getcpu, self.0, 0usize, 0usize)
        };
        match io::Error::last_os_error() {
            _ if result == 0 => Ok(true),
            error if error.raw_os_error() == Some(libc::EFAULT) => Ok(false),
            error => Err(error),
        }
    }
}

impl Drop for ReadOnlyPage {
    fn drop(&mut self) {
        // SAFETY: our own mapping, which nothing refers to any more.
        let _ = unsafe { munmap(self.0, 1) };
    }
}
