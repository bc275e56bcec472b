//! The values of [`binauth_common::layout::Layout`], which the loader writes into the instructions.

use core::arch::asm;

macro_rules! placeholder {
    ($field:ident) => {{
        use binauth_common::layout::{Layout, PLACEHOLDER};
        PLACEHOLDER + core::mem::offset_of!(Layout, $field) as u32 / 4
    }};
}
pub(crate) use placeholder;

/// An offset or an enumerator of this kernel, by its name in the layout.
macro_rules! constant {
    ($field:ident) => {
        $crate::kernel::resolved::<{ $crate::kernel::placeholder!($field) }>()
    };
}
pub(crate) use constant;

macro_rules! offset {
    ($field:ident) => {
        u64::from($crate::kernel::constant!($field))
    };
}
pub(super) use offset;

#[inline(always)]
pub fn resolved<const PLACEHOLDER: u32>() -> u32 {
    let value: u64;
    // SAFETY: sets one register.
    unsafe { asm!("{0} = {1}", out(reg) value, const PLACEHOLDER, options(nomem, nostack)) };
    value as u32
}

/// Adds an offset in one instruction.
#[inline(always)]
pub(super) fn advance<const PLACEHOLDER: u32>(mut address: *mut u8) -> *mut u8 {
    // SAFETY: changes one register.
    unsafe {
        asm!("{0} += {1}", inout(reg) address, const PLACEHOLDER, options(nostack, readonly))
    };
    address
}

/// A function of the kernel's, which aya cannot link. To the compiler it is a helper with this number.
#[cfg(feature = "direct")]
macro_rules! function {
    ($field:ident: $kind:ty) => {
        core::mem::transmute::<usize, $kind>($crate::kernel::placeholder!($field) as usize)
    };
}
#[cfg(feature = "direct")]
pub(super) use function;
