//! System calls that are made only for the hooks that they run. None has a lasting effect, even if
//! no hook refuses it.

use std::{
    fs::File,
    io,
    os::fd::AsRawFd,
    ptr::{self, null},
};

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

/// Kinds of BPF program.
pub const SOCKET_FILTER: u32 = 1;
pub const KPROBE: u32 = 2;

fn outcome(result: libc::c_long) -> io::Result<()> {
    match result {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Asks whether the file could be executed. Kernels that do not know the flag decline the call.
pub fn check_exec(file: &File) -> io::Result<()> {
    const AT_EXECVE_CHECK: i32 = 0x1_0000;
    let arguments = [c"binauthd".as_ptr(), null()];
    // SAFETY: both lists end in a null pointer, and with this flag nothing is executed.
    outcome(unsafe {
        libc::syscall(
            libc::SYS_execveat,
            file.as_raw_fd(),
            c"".as_ptr(),
            arguments.as_ptr(),
            arguments[1..].as_ptr(),
            libc::AT_EMPTY_PATH | AT_EXECVE_CHECK,
        )
    })
}

/// `file` must not be a module.
pub(crate) fn load_module_file(file: &File) -> io::Result<()> {
    Ok(rustix::system::finit_module(file, c"", 0)?)
}

/// `buffer` must not be a module.
pub(crate) fn load_module_buffer(buffer: &[u8]) -> io::Result<()> {
    Ok(rustix::system::init_module(buffer, c"")?)
}

pub(crate) fn map_anonymous_code() -> io::Result<()> {
    let access = ProtFlags::READ | ProtFlags::EXEC;
    // SAFETY: a new mapping at an address of the kernel's choice, which is never accessed.
    unsafe {
        let page = mmap_anonymous(ptr::null_mut(), 1, access, MapFlags::PRIVATE)?;
        Ok(munmap(page, 1)?)
    }
}

/// Offers a BPF program that calls `bpf_probe_read_kernel`. The verifier asks lockdown about that,
/// and then rejects the program for its lack of arguments.
pub(crate) fn load_memory_reader(kind: u32) -> io::Result<()> {
    const PROG_LOAD: i32 = 5;
    const CALL_PROBE_READ_KERNEL: u64 = 113 << 32 | 0x85;
    const EXIT: u64 = 0x95;
    let instructions = [CALL_PROBE_READ_KERNEL, EXIT];
    let attributes = [
        (instructions.len() as u64) << 32 | u64::from(kind),
        instructions.as_ptr() as u64,
        c"GPL".as_ptr() as u64,
    ];
    // SAFETY: the attributes point at live memory, and no descriptor results.
    outcome(unsafe {
        libc::syscall(
            libc::SYS_bpf,
            PROG_LOAD,
            attributes.as_ptr(),
            size_of_val(&attributes),
        )
    })
}
