//! Kernel helper calls.

use core::{arch::asm, ffi::c_void};

use aya_ebpf::helpers::generated as bpf;
use binauth_common::Words;

use super::{File, Registers, Task, Typed, Untyped, Vma};

/// A full memory barrier.
#[inline(always)]
pub fn barrier() {
    let mut word = 0u64;
    // SAFETY: adds to our own stack word. Only the fetching form orders memory on every
    // architecture, and Rust's atomics do not emit it for this target.
    unsafe {
        asm!(
            "{0} = atomic_fetch_add((u64 *)({1} + 0), {0})",
            // Linux 7.3 would take the register for an argument of the next call, and be slow about it.
            "{1} = 0",
            inout(reg) 1u64 => _,
            inout(reg) &raw mut word => _,
        );
    }
}

/// Hides a value from the optimiser, which would otherwise move or drop a bound that the verifier
/// needs to see.
#[inline(always)]
pub fn opaque(mut value: u64) -> u64 {
    // SAFETY: copies a register to itself. With no instruction at all, two lines of debug
    // information would share an offset, which the kernel rejects.
    unsafe { asm!("{0} = {0}", inout(reg) value, options(nomem, nostack)) };
    value
}

/// Nanoseconds since boot, counting suspend.
#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: takes no argument.
    unsafe { bpf::bpf_ktime_get_boot_ns() }
}

/// Nanoseconds spent in suspend and hibernation. It errs only by being too small.
#[inline(always)]
pub fn slept() -> u64 {
    // SAFETY: takes no argument.
    now().wrapping_sub(unsafe { bpf::bpf_ktime_get_ns() })
}

#[inline(always)]
pub fn random() -> u64 {
    // SAFETY: takes no argument.
    let half = || u64::from(unsafe { bpf::bpf_get_prandom_u32() });
    half() << 32 | half()
}

#[inline(always)]
pub fn current_task() -> Typed<Task> {
    // SAFETY: takes no argument, and `Typed` is a transparent pointer.
    unsafe { core::mem::transmute(bpf::bpf_get_current_task_btf()) }
}

#[inline(always)]
pub fn cgroup_id() -> u64 {
    // SAFETY: takes no argument.
    unsafe { bpf::bpf_get_current_cgroup_id() }
}

/// Sends a signal to the calling thread, and says whether that worked.
#[inline(always)]
pub fn signal(number: u32) -> bool {
    // SAFETY: takes a number.
    unsafe { bpf::bpf_send_signal_thread(number) == 0 }
}

/// Those with which the caller entered the kernel.
#[inline(always)]
pub fn registers() -> Typed<Registers> {
    // SAFETY: the argument is a task, and `Typed` is a transparent pointer.
    unsafe { core::mem::transmute(bpf::bpf_task_pt_regs(current_task().raw().cast())) }
}

/// Whether the task has an executable mapping at `address`.
#[inline(always)]
pub fn is_executable(task: Typed<Task>, address: u64) -> bool {
    extern "C" fn callback(_: Typed<Task>, vma: Typed<Vma>, found: &mut u64) -> u64 {
        *found = vma.is_executable().into();
        0
    }
    let mut found = 0u64;
    // SAFETY: the callback has the signature that the helper expects, and `found` outlives the call.
    unsafe {
        bpf::bpf_find_vma(
            task.raw().cast(),
            address,
            callback as *mut c_void,
            (&raw mut found).cast(),
            0,
        )
    };
    found != 0
}

/// Asks IMA for the file's digest, and says whether it is a SHA-256. Sleeps.
#[inline(always)]
pub fn sha256(file: Typed<File>, digest: &mut Words) -> bool {
    const HASH_ALGO_SHA256: i64 = 4;
    let size = size_of::<Words>() as u32;
    // SAFETY: the helper writes at most `size` bytes.
    let algorithm =
        unsafe { bpf::bpf_ima_file_hash(file.raw().cast(), digest.as_mut_ptr().cast(), size) };
    algorithm == HASH_ALGO_SHA256
}

/// Copies as much of a NUL-terminated string as fits.
#[inline(always)]
pub fn copy_string<const N: usize>(destination: &mut [u8; N], source: Untyped<u8>) {
    // SAFETY: the helper writes at most `N` bytes.
    unsafe {
        bpf::bpf_probe_read_kernel_str(
            destination.as_mut_ptr().cast(),
            N as u32,
            source.address() as _,
        );
    }
}

pub const CONTINUE: u32 = 0;
pub const STOP: u32 = 1;

/// Runs `step` until it returns [`STOP`], at most `limit` times. `step` captures nothing.
///
/// It must do its work in a [`super::verified_once`] function. Otherwise 6.12 follows the state
/// through every iteration, and 6.1 checks only the first and deletes the branches that this one
/// does not take.
#[inline(always)]
pub fn repeat<S, F: Fn(&mut S, u32) -> u32 + Copy>(limit: u32, state: &mut S, _step: F) {
    extern "C" fn callback<S, F: Fn(&mut S, u32) -> u32>(index: u32, state: &mut S) -> u64 {
        const { assert!(size_of::<F>() == 0) };
        // SAFETY: a closure that captures nothing has no bytes.
        let step: F = unsafe { core::mem::zeroed() };
        u64::from(step(state, index)) & 1
    }
    let state = core::ptr::from_mut(state).cast();
    // SAFETY: the callback has the signature that the helper expects, and `state` outlives the call.
    unsafe { bpf::bpf_loop(limit, callback::<S, F> as *mut c_void, state, 0) };
}
