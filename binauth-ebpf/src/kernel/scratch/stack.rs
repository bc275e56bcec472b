//! Scratch memory on the stack, where nobody else can get at it.

use core::mem::MaybeUninit;

use aya_ebpf::maps::PerCpuArray;

use super::Scratch;

#[inline(always)]
pub fn with_scratch<T: Scratch, R>(
    _: &PerCpuArray<T>,
    work: impl FnOnce(&mut T) -> R,
) -> Option<R> {
    // With its padding, or Linux 6.1 would let no global function have it.
    let mut scratch = MaybeUninit::zeroed();
    // SAFETY: zeros are a valid value.
    Some(work(unsafe { scratch.assume_init_mut() }))
}

#[inline(always)]
pub fn preemptibly<T: Scratch>(scratch: &mut T, work: impl FnOnce(&mut T) -> u32) -> u32 {
    work(scratch)
}
