//! `runner inject ROUTE`: puts a return instruction somewhere and calls it. Succeeds if it ran.

use std::{
    ffi::c_void,
    fs::File,
    os::unix::{fs::FileExt, process::CommandExt},
    process::{self, Command},
    ptr::null_mut,
};

use rustix::{
    io::{Errno, Result},
    mm::{self, MapFlags, MprotectFlags, ProtFlags},
    process::{Pid, WaitOptions, waitpid},
};

use super::{RETURN, calls::call, number};

const PAGE: usize = 4096;
const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);
const READ_EXEC: ProtFlags = ProtFlags::READ.union(ProtFlags::EXEC);
const EVERYTHING: ProtFlags = READ_WRITE.union(ProtFlags::EXEC);

#[repr(align(4096))]
struct Page([u8; PAGE]);

static mut BSS: Page = Page([0; PAGE]);
static mut DATA: Page = Page([1; PAGE]);

type Route = fn() -> Result<()>;

pub(crate) const ROUTES: [(&str, Route); 16] = [
    ("stack", || {
        through_mprotect(
            std::hint::black_box(&mut Page([0; PAGE]))
                .0
                .as_mut_ptr()
                .cast(),
        )
    }),
    ("heap", || {
        through_mprotect(Box::leak(Box::new(Page([0; PAGE]))).0.as_mut_ptr().cast())
    }),
    ("bss", || through_mprotect((&raw mut BSS).cast())),
    ("data", || through_mprotect((&raw mut DATA).cast())),
    ("anonymous", || {
        directly(anonymous(EVERYTHING, MapFlags::PRIVATE)?)
    }),
    ("anonymous-later", || {
        through_mprotect(anonymous(READ_WRITE, MapFlags::PRIVATE)?)
    }),
    ("shared", || {
        directly(anonymous(EVERYTHING, MapFlags::SHARED)?)
    }),
    ("shared-later", || {
        through_mprotect(anonymous(READ_WRITE, MapFlags::SHARED)?)
    }),
    ("dev-zero", || directly(private("/dev/zero", EVERYTHING)?)),
    ("file", || directly(private("/proc/self/exe", EVERYTHING)?)),
    ("file-later", || {
        through_mprotect(private("/proc/self/exe", READ_WRITE)?)
    }),
    ("system-v", system_v),
    ("personality", personality),
    ("proc-mem", proc_mem),
    ("ptrace", ptrace),
    ("userfaultfd", userfaultfd),
];

/// Those that are refused under the default settings too.
const MEMFD_ROUTES: [(&str, Route); 3] = [
    ("memfd", || jump(in_memfd(READ_EXEC, MapFlags::SHARED)?)),
    ("memfd-later", || {
        through_mprotect(in_memfd(READ_WRITE, MapFlags::SHARED)?)
    }),
    ("memfd-private", || {
        jump(in_memfd(READ_EXEC, MapFlags::PRIVATE)?)
    }),
];

/// `child ROUTE` has the ordinary runner take the route.
pub(crate) fn inject(arguments: &[String]) -> ! {
    if arguments[0] == "child" {
        panic!(
            "{}",
            Command::new(guest_tests::RUNNER)
                .arg("inject")
                .args(&arguments[1..])
                .exec()
        );
    }
    let (_, route) = (ROUTES.iter().chain(&MEMFD_ROUTES))
        .find(|(name, _)| *name == arguments[0])
        .expect("a listed route");
    process::exit(route().map_or_else(Errno::raw_os_error, |()| 0))
}

fn anonymous(access: ProtFlags, flags: MapFlags) -> Result<*mut c_void> {
    // SAFETY: the kernel picks the address.
    unsafe { mm::mmap_anonymous(null_mut(), PAGE, access, flags) }
}

fn private(path: &str, access: ProtFlags) -> Result<*mut c_void> {
    // SAFETY: the kernel picks the address.
    unsafe {
        mm::mmap(
            null_mut(),
            PAGE,
            access,
            MapFlags::PRIVATE,
            File::open(path).unwrap(),
            0,
        )
    }
}

fn in_memfd(access: ProtFlags, flags: MapFlags) -> Result<*mut c_void> {
    let memfd = super::memfd(&RETURN.to_le_bytes(), rustix::fs::SealFlags::empty());
    // SAFETY: the kernel picks the address.
    unsafe { mm::mmap(null_mut(), PAGE, access, flags, memfd, 0) }
}

fn jump(page: *mut c_void) -> Result<()> {
    // SAFETY: the page starts with a return instruction.
    unsafe { std::mem::transmute::<*mut c_void, extern "C" fn()>(page)() };
    Ok(())
}

fn directly(page: *mut c_void) -> Result<()> {
    // SAFETY: the page is ours, and writable.
    unsafe { page.cast::<u32>().write_volatile(RETURN) };
    jump(page)
}

fn through_mprotect(page: *mut c_void) -> Result<()> {
    let protect = |access| {
        // SAFETY: the whole page is ours, and is writable again before anything else uses it.
        unsafe { mm::mprotect(page, PAGE, MprotectFlags::READ | access) }
    };
    // SAFETY: the page is ours, and writable.
    unsafe { page.cast::<u32>().write_volatile(RETURN) };
    protect(MprotectFlags::EXEC)?;
    jump(page)?;
    protect(MprotectFlags::WRITE)
}

fn system_v() -> Result<()> {
    const SHM_EXEC: usize = 0o100_000;
    // SAFETY: the kernel picks the address.
    directly(unsafe {
        call(
            number::SHMAT,
            [call(number::SHMGET, [0, PAGE, 0o700])?, 0, SHM_EXEC],
        )
    }? as _)
}

fn personality() -> Result<()> {
    const READ_IMPLIES_EXEC: usize = 0x40_0000;
    // SAFETY: the heap only grows, and the process ends before its allocator could notice.
    unsafe {
        call(number::PERSONALITY, [READ_IMPLIES_EXEC])?;
        let page = call(number::BRK, [0])?.next_multiple_of(PAGE);
        if call(number::BRK, [page + PAGE])? != page + PAGE {
            return Err(Errno::PERM);
        }
        directly(page as _)
    }
}

fn proc_mem() -> Result<()> {
    let page = private("/proc/self/exe", READ_EXEC)?;
    let memory = File::options().write(true).open("/proc/self/mem");
    let memory = memory.map_err(|error| Errno::from_io_error(&error).unwrap())?;
    memory
        .write_all_at(&RETURN.to_le_bytes(), page as u64)
        .unwrap();
    jump(page)
}

/// A child asks to be traced and stops, and its parent writes to its code.
fn ptrace() -> Result<()> {
    const SIGCHLD: usize = 17;
    const TRACEME: usize = 0;
    const POKETEXT: usize = 4;
    const DETACH: usize = 17;
    let page = private("/proc/self/exe", READ_EXEC)?;
    // SAFETY: this process has one thread, and the word goes into the child's copy of our page.
    unsafe {
        let child = call(number::CLONE, [SIGCHLD])?;
        if child == 0 {
            call(number::PTRACE, [TRACEME])?;
            rustix::process::kill_process(
                rustix::process::getpid(),
                rustix::process::Signal::STOP,
            )?;
            return jump(page);
        }
        let wait = || {
            waitpid(Pid::from_raw(child as i32), WaitOptions::empty())
                .unwrap()
                .unwrap()
                .1
        };
        if let Some(code) = wait().exit_status() {
            return Err(Errno::from_raw_os_error(code));
        }
        call(
            number::PTRACE,
            [POKETEXT, child, page as usize, RETURN as usize],
        )?;
        call(number::PTRACE, [DETACH, child])?;
        assert_eq!(wait().exit_status(), Some(0));
    }
    Ok(())
}

/// Only asks for the means.
fn userfaultfd() -> Result<()> {
    // SAFETY: no pointers are passed.
    unsafe { call(number::USERFAULTFD, []).map(drop) }
}
