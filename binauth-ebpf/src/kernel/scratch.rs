//! Memory for one call of a hook.
//!
//! Linux 7.3 analyses a function again for each chain of calls that passes it a pointer to the stack,
//! which doubles the time that loading takes. So the `direct` build uses memory of the CPU's, and
//! keeps other tasks off that CPU meanwhile. The other build uses the stack.

#[cfg(feature = "direct")]
pub use per_cpu::{preemptibly, with_scratch};
#[cfg(not(feature = "direct"))]
pub use stack::{preemptibly, with_scratch};

/// # Safety
///
/// All zeros must be a valid value.
pub unsafe trait Zeroable: Copy {}

#[cfg(feature = "direct")]
mod per_cpu {
    use core::mem::MaybeUninit;

    use aya_ebpf::maps::PerCpuArray;

    use super::Zeroable;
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

    /// `work` gets zeros, and must not come here again. The map always has the element that a result depends on.
    #[inline(always)]
    pub fn with_scratch<T: Zeroable, R>(
        map: &PerCpuArray<T>,
        work: impl FnOnce(&mut T) -> R,
    ) -> Option<R> {
        let scratch = map.get_ptr_mut(0)?;
        disable_preemption();
        // SAFETY: a hook stays on its CPU, no other task runs there now, and no hook that comes here
        // runs in an interrupt.
        let result = work(unsafe {
            scratch.write_bytes(0, 1);
            &mut *scratch
        });
        enable_preemption();
        Some(result)
    }

    /// Within [`with_scratch`], lets `work` sleep or send signals.
    #[inline(never)]
    pub fn preemptibly<T: Copy>(scratch: &mut T, work: impl FnOnce(&mut T) -> u32) -> u32 {
        let mut kept = MaybeUninit::<T>::uninit();
        copy(scratch, kept.as_mut_ptr());
        enable_preemption();
        // SAFETY: it has just been filled.
        let result = work(unsafe { kept.assume_init_mut() });
        disable_preemption();
        copy(kept.as_ptr(), scratch);
        result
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
}

#[cfg(not(feature = "direct"))]
mod stack {
    use core::mem::MaybeUninit;

    use aya_ebpf::maps::PerCpuArray;

    use super::Zeroable;

    #[inline(always)]
    pub fn with_scratch<T: Zeroable, R>(
        _: &PerCpuArray<T>,
        work: impl FnOnce(&mut T) -> R,
    ) -> Option<R> {
        // With its padding, or Linux 6.1 would let no global function have it.
        let mut scratch = MaybeUninit::zeroed();
        // SAFETY: zeros are a valid value.
        Some(work(unsafe { scratch.assume_init_mut() }))
    }

    #[inline(always)]
    pub fn preemptibly<T: Copy>(scratch: &mut T, work: impl FnOnce(&mut T) -> u32) -> u32 {
        work(scratch)
    }
}
