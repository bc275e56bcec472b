//! System calls that rustix lacks, made in harmless ways.

use std::{
    ffi::{CStr, c_long},
    fs::File,
    io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
};

use rustix::io::{Errno, Result};

use super::number;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
}

/// # Safety
/// The arguments must suit the call.
pub(crate) unsafe fn call<const N: usize>(number: i64, arguments: [usize; N]) -> Result<usize> {
    let at = |index| arguments.get(index).copied().unwrap_or(0);
    // SAFETY: the caller's promise.
    match unsafe { syscall(number, at(0), at(1), at(2), at(3), at(4), at(5)) } {
        -1 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap()),
        result => Ok(result as usize),
    }
}

fn bpf(command: usize, attributes: &[u64]) -> Result<OwnedFd> {
    let arguments = [
        command,
        attributes.as_ptr() as usize,
        size_of_val(attributes),
    ];
    // SAFETY: the attributes point at live memory, and each command gives a new descriptor.
    unsafe {
        call(number::BPF, arguments).map(|descriptor| OwnedFd::from_raw_fd(descriptor as i32))
    }
}

/// Every BPF link that the kernel has.
pub(crate) fn bpf_links() -> impl Iterator<Item = OwnedFd> {
    let next = |&id: &u32| {
        let mut ids = [id, 0];
        // SAFETY: BPF_LINK_GET_NEXT_ID writes the second of the two numbers.
        let found = unsafe { call(number::BPF, [31, ids.as_mut_ptr() as usize, 8]) };
        found.ok().map(|_| ids[1])
    };
    std::iter::successors(next(&0), next).filter_map(|id| bpf(30, &[id.into()]).ok())
}

pub(crate) const SOCKET_FILTER: u64 = 1;
pub(crate) const KPROBE: u64 = 2;

/// Loads a program that returns 0, and attaches it to nothing.
pub(crate) fn load_bpf_program(kind: u64) -> Result<()> {
    let instructions: [u64; 2] = [0xb7, 0x95];
    bpf(
        5,
        &[
            2 << 32 | kind,
            instructions.as_ptr() as u64,
            c"GPL".as_ptr() as u64,
        ],
    )
    .map(drop)
}

pub(crate) fn open_pinned_map(path: &CStr) -> Result<()> {
    bpf(7, &[path.as_ptr() as u64, 0]).map(drop)
}

/// Loads a kernel, and unloads it without running it.
pub(crate) fn load_kexec_files(kernel: &File, initramfs: &File) -> Result<()> {
    const UNLOAD: usize = 1;
    let (kernel, initramfs) = (kernel.as_raw_fd() as usize, initramfs.as_raw_fd() as usize);
    // SAFETY: no pointers are passed.
    unsafe {
        call(number::KEXEC_FILE_LOAD, [kernel, initramfs])?;
        call(number::KEXEC_FILE_LOAD, [0, 0, 0, 0, UNLOAD]).map(drop)
    }
}

/// The older call, with no segments.
pub(crate) fn load_kexec_segments() -> Result<()> {
    // SAFETY: no pointers are passed.
    unsafe { call(number::KEXEC_LOAD, []).map(drop) }
}

/// None where the architecture has no ports.
pub(crate) fn ask_for_a_port() -> Option<Result<()>> {
    // SAFETY: no pointers are passed.
    number::IOPERM.map(|ioperm| unsafe { call(ioperm, [0x80, 1, 1]).map(drop) })
}

/// Asks with `AT_EXECVE_CHECK` whether the file could be executed.
pub(crate) fn check_exec(file: &File) -> Result<()> {
    const EMPTY_PATH_AND_CHECK: usize = 0x1000 | 0x1_0000;
    let list = [c"check".as_ptr(), std::ptr::null()];
    let (path, list) = (c"".as_ptr() as usize, list.as_ptr() as usize);
    let arguments = [
        file.as_raw_fd() as usize,
        path,
        list,
        list,
        EMPTY_PATH_AND_CHECK,
    ];
    // SAFETY: the list ends in a null pointer, and with this flag nothing is executed.
    unsafe { call(number::EXECVEAT, arguments).map(drop) }
}
