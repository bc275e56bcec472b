//! Memory for one call of a hook.
//!
//! Linux 7.3 analyses a function again for each chain of calls that passes it a pointer to the stack,
//! which doubles the time that loading takes. So the `direct` build uses memory of the CPU's, and
//! keeps other tasks off that CPU meanwhile. The other build uses the stack.

#[cfg(feature = "direct")]
mod per_cpu;
#[cfg(not(feature = "direct"))]
mod stack;

#[cfg(feature = "direct")]
pub use per_cpu::{preemptibly, with_scratch};
#[cfg(not(feature = "direct"))]
pub use stack::{preemptibly, with_scratch};

/// # Safety
///
/// All zeros must be a valid value.
pub unsafe trait Scratch: Copy {
    /// A field that is left to this module.
    #[cfg(feature = "direct")]
    fn is_taken(&mut self) -> &mut bool;
}
