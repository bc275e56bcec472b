//! Scratch memory that all tasks of a CPU share. A hook stays on its CPU, even while it sleeps.

use core::mem::MaybeUninit;

use aya_ebpf::maps::PerCpuArray;

use super::Scratch;
use crate::kernel::layout::function;

#[inline(always)]
fn disable_preemption() {
    // SAFETY: takes no argument. The verifier checks that it is enabled again.
    unsafe { function!(preempt_disable: extern "C" fn())() }
}

#[inline(always)]
fn enable_preemption() {
    // SAFETY: likewise.
    unsafe { function!(preempt_enable: extern "C" fn())() }
}

/// Gives `work` zeros. Fails only if that comes here again, or an interrupt does.
#[inline(always)]
pub fn with_scratch<T: Scratch, R>(
    map: &PerCpuArray<T>,
    work: impl FnOnce(&mut T) -> R,
) -> Option<R> {
    let scratch = map.get_ptr_mut(0)?;
    disable_preemption();
    // SAFETY: no other task runs on this CPU now, and the flag keeps this one from a second use.
    let result = unsafe {
        (!core::ptr::read_volatile((*scratch).is_taken())).then(|| {
            scratch.write_bytes(0, 1);
            set_taken(&mut *scratch, true);
            let result = work(&mut *scratch);
            set_taken(&mut *scratch, false);
            result
        })
    };
    enable_preemption();
    result
}

/// Within [`with_scratch`], lets `work` sleep or send signals. It gets a copy on the stack.
#[inline(never)]
pub fn preemptibly<T: Scratch>(scratch: &mut T, work: impl FnOnce(&mut T) -> u32) -> u32 {
    let mut kept = MaybeUninit::<T>::uninit();
    copy(scratch, kept.as_mut_ptr());
    set_taken(scratch, false);
    enable_preemption();
    // SAFETY: it has just been filled.
    let result = work(unsafe { kept.assume_init_mut() });
    disable_preemption();
    copy(kept.as_ptr(), scratch);
    result
}

#[inline(always)]
fn set_taken(scratch: &mut impl Scratch, is_taken: bool) {
    // SAFETY: a valid reference.
    unsafe { core::ptr::write_volatile(scratch.is_taken(), is_taken) }
}

/// Volatile, because the compiler does not know that other tasks write in between.
#[inline(always)]
fn copy<T>(from: *const T, to: *mut T) {
    const { assert!(align_of::<T>() == 8) };
    let (from, to) = (
        from.cast::<MaybeUninit<u64>>(),
        to.cast::<MaybeUninit<u64>>(),
    );
    for index in 0..size_of::<T>() / 8 {
        // SAFETY: aligned words within both values.
        unsafe {
            to.add(index)
                .write_volatile(from.add(index).read_volatile())
        };
    }
}
