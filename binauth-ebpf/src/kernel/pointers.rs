//! The two ways to hold a kernel pointer.

use core::{arch::asm, ffi::c_void, marker::PhantomData, mem::MaybeUninit};

use aya_ebpf::{helpers::generated::bpf_probe_read_kernel, programs::LsmContext};

/// A pointer whose type the verifier tracks. Reading through it is one load, and helpers take it.
#[repr(transparent)]
pub struct Typed<T>(*mut c_void, PhantomData<T>);

/// A plain address. Reading through it is a helper call, but it can be stored, compared and hashed.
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

    /// Tests the address, not the pointer: 6.12 takes a hook's pointer arguments to be non-null
    /// and deletes a direct test.
    #[inline(always)]
    pub fn non_null(self) -> Option<Self> {
        (self.untyped().address() != 0).then_some(self)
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
}

impl<T> Untyped<T> {
    #[inline(always)]
    pub(super) fn at(address: u64) -> Self {
        Self(address, PhantomData)
    }

    #[inline(always)]
    pub fn address(self) -> u64 {
        self.0
    }

    /// `F` is an integer or an address.
    #[inline(always)]
    pub(super) fn load<F: Copy>(self, offset: u64) -> F {
        let mut value = MaybeUninit::<F>::uninit();
        let source = self.0.wrapping_add(offset) as *const c_void;
        // SAFETY: the helper fills the whole destination, with zeros if the read faults.
        unsafe {
            bpf_probe_read_kernel(value.as_mut_ptr().cast(), size_of::<F>() as u32, source);
            value.assume_init()
        }
    }
}

impl Untyped<u8> {
    /// Up to eight of the `remaining` bytes here, padded with zeros, and the address of the rest.
    #[inline(always)]
    pub fn next_word(self, remaining: u64) -> (u64, Self) {
        let mut word = 0u64;
        // SAFETY: at most eight bytes go into `word`.
        unsafe {
            bpf_probe_read_kernel((&raw mut word).cast(), remaining.min(8) as u32, self.0 as _);
        }
        (word, Self::at(self.0.wrapping_add(8)))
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
