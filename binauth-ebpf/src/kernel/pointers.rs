//! The two ways to hold a kernel pointer.

use core::{arch::asm, ffi::c_void, marker::PhantomData};

use aya_ebpf::{
    helpers::generated::{bpf_probe_read_kernel, bpf_probe_read_user},
    programs::LsmContext,
};

use super::layout::advance;

/// A pointer whose type the verifier tracks. Reading through it is one load, and helpers take it.
///
/// Loading a pointer through a hook's argument has the verifier search all the kernel's types by
/// name, which slows the boot. Keep that to the path of a cache hit.
#[repr(transparent)]
pub struct Typed<T>(*mut c_void, PhantomData<T>);

/// A plain address. It can be stored, compared and hashed, but only the `direct` build reads through it
/// without a helper call.
#[repr(transparent)]
pub struct Untyped<T>(u64, PhantomData<T>);

impl<T> Clone for Typed<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Typed<T> {}

impl<T> Clone for Untyped<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Untyped<T> {}

impl<T> PartialEq for Untyped<T> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Typed<T> {
    #[inline(always)]
    pub fn untyped(self) -> Untyped<T> {
        let mut address = self.0 as u64;
        // SAFETY: touches one register. A byte swap to the machine's own order compiles to nothing,
        // and its result is a number to the verifier, which forbids arithmetic on pointers.
        unsafe { asm!("{0} = le64 {0}", inout(reg) address, options(pure, nomem, nostack)) };
        Untyped::at(address)
    }

    /// Tests twice. Linux 6.12 takes a hook's pointer arguments to be non-null and deletes a test of
    /// the pointer, while from 6.19 only such a test lets the program use it.
    #[inline(always)]
    pub fn non_null(self) -> Option<Self> {
        (self.untyped().address() != 0 && !self.0.is_null()).then_some(self)
    }

    #[inline(always)]
    pub(super) fn raw(self) -> *mut c_void {
        self.0
    }

    #[inline(always)]
    pub(super) fn load<F: Copy>(self, offset: u64) -> F {
        // SAFETY: the verifier matches the offset and width against the kernel's own type.
        unsafe { self.0.byte_add(offset as usize).cast::<F>().read_volatile() }
    }

    #[inline(always)]
    pub(super) fn field<F: Copy, const OFFSET: u32>(self) -> F {
        Self(advance::<OFFSET>(self.0.cast()).cast(), PhantomData).load(0)
    }

    /// A bit field of one bit.
    #[inline(always)]
    pub(super) fn bit(self, offset: u64) -> bool {
        self.load::<u8>(offset / 8) >> (offset % 8) & 1 != 0
    }
}

impl<T> Untyped<T> {
    pub const NULL: Self = Self(0, PhantomData);

    #[inline(always)]
    pub fn at(address: u64) -> Self {
        Self(address, PhantomData)
    }

    #[inline(always)]
    pub fn address(self) -> u64 {
        self.0
    }

    /// `F` is an integer or an address.
    #[inline(always)]
    pub(super) fn load<F: Copy>(self, offset: u64) -> F {
        read(self.0.wrapping_add(offset) as *const c_void)
    }

    #[inline(always)]
    pub(super) fn field<F: Copy, const OFFSET: u32>(self) -> F {
        read(advance::<OFFSET>(self.0 as *mut u8).cast())
    }
}

#[cfg(feature = "direct")]
#[inline(always)]
fn read<F: Copy>(source: *const c_void) -> F {
    const VOID: u32 = 0;
    // SAFETY: the cast gives a pointer through which a read that faults yields zero.
    unsafe {
        super::layout::function!(cast: extern "C" fn(*const c_void, u32) -> *const F)(source, VOID)
            .read_volatile()
    }
}

#[cfg(not(feature = "direct"))]
#[inline(always)]
fn read<F: Copy>(source: *const c_void) -> F {
    let mut value = core::mem::MaybeUninit::<F>::uninit();
    // SAFETY: the helper fills the whole destination, with zeros if the read faults.
    unsafe {
        bpf_probe_read_kernel(value.as_mut_ptr().cast(), size_of::<F>() as u32, source);
        value.assume_init()
    }
}

impl Untyped<u8> {
    #[inline(always)]
    pub fn byte(self, index: u32) -> u8 {
        self.load(index.into())
    }

    /// The same in the caller's own memory.
    #[inline(always)]
    pub fn user_byte(self, index: u32) -> u8 {
        let mut byte = 0u8;
        // SAFETY: one byte goes into `byte`.
        unsafe {
            bpf_probe_read_user(
                (&raw mut byte).cast(),
                1,
                self.0.wrapping_add(index.into()) as _,
            )
        };
        byte
    }

    /// An element of a list of pointers in the caller's own memory.
    #[inline(always)]
    pub fn user_pointer(self, index: u32) -> Self {
        let (mut address, source) = (0u64, self.0.wrapping_add(u64::from(index) * 8));
        // SAFETY: eight bytes go into `address`.
        unsafe { bpf_probe_read_user((&raw mut address).cast(), 8, source as _) };
        Self::at(address)
    }

    /// Copies `count` bytes of the caller's own memory, or as many as fit, and says how many.
    #[inline(always)]
    pub fn copy_from_user<const N: usize>(self, count: u64, destination: &mut [u8; N]) -> u64 {
        let count = super::opaque(count).min(N as u64);
        // SAFETY: at most `N` bytes go into `destination`.
        match unsafe {
            bpf_probe_read_user(destination.as_mut_ptr().cast(), count as u32, self.0 as _)
        } {
            0 => count,
            _ => 0,
        }
    }

    /// Copies `count` bytes from `offset`, or as many as fit.
    #[inline(always)]
    pub fn copy<const N: usize>(self, offset: u64, count: u64, destination: &mut [u8; N]) {
        let count = super::opaque(count).min(N as u64) as u32;
        // SAFETY: at most `N` bytes go into `destination`.
        unsafe {
            bpf_probe_read_kernel(
                destination.as_mut_ptr().cast(),
                count,
                self.0.wrapping_add(offset) as _,
            )
        };
    }

    /// Up to eight of the `count` bytes at `offset`, padded with zeros.
    #[inline(always)]
    pub fn word(self, offset: u32, count: u32) -> u64 {
        let (mut word, source) = (0u64, self.0.wrapping_add(offset.into()));
        // SAFETY: at most eight bytes go into `word`.
        unsafe {
            bpf_probe_read_kernel(
                (&raw mut word).cast(),
                u64::from(count).min(8) as u32,
                source as _,
            )
        };
        word
    }
}

/// A hook's arguments.
pub trait Arguments {
    fn pointer<T>(&self, index: usize) -> Typed<T>;
    fn number(&self, index: usize) -> u64;
}

impl Arguments for LsmContext {
    #[inline(always)]
    fn pointer<T>(&self, index: usize) -> Typed<T> {
        Typed(self.arg::<*const c_void>(index).cast_mut(), PhantomData)
    }

    #[inline(always)]
    fn number(&self, index: usize) -> u64 {
        self.arg(index)
    }
}
