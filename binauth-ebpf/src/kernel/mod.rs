//! All raw access: kernel structures, helpers, and map values that other CPUs change.
//!
//! The verifier checks every access here when the program loads, and a faulting read yields zero.
//! That is what makes these functions safe to call.

mod helpers;
mod objects;
mod once;
mod pointers;
mod ring;
mod shared;

use aya_ebpf::Global;
use binauth_common::{layout::Layout, state::Instance};
pub use helpers::*;
pub use objects::*;
pub use once::Crossing;
pub(crate) use once::verified_once;
pub use pointers::{Arguments, Typed, Untyped};
pub use ring::{Reservation, put_name};
pub use shared::{Shared, element, per_cpu, value};

/// The kernel demands a GPL-compatible licence of LSM programs.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[unsafe(no_mangle)]
static LAYOUT: Global<Layout> = Global::new(Layout::UNSET);

#[unsafe(no_mangle)]
static INSTANCE: Global<Instance> = Global::new(Instance {
    id: 0,
    location_key: [0; 2],
    tag_key: 0,
    cache_capacity: 0,
});

/// Reads one field of a global that the daemon set before freezing it. The verifier sees a
/// constant; the compiler must not.
#[inline(always)]
fn frozen<T, F: Copy>(global: &Global<T>, field: impl FnOnce(&T) -> &F) -> F {
    // SAFETY: `Global<T>` is a transparent wrapper of an initialised `T`.
    unsafe { core::ptr::read_volatile(field(&*core::ptr::from_ref(global).cast::<T>())) }
}

#[inline(always)]
pub fn instance(field: impl FnOnce(&Instance) -> &u64) -> u64 {
    frozen(&INSTANCE, field)
}

/// The offset of a kernel structure's field, by its name in [`Layout`].
macro_rules! offset {
    ($field:ident) => {
        u64::from($crate::kernel::frozen(&$crate::kernel::LAYOUT, |layout| {
            &layout.$field
        }))
    };
}
use offset;
