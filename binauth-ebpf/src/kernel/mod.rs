//! All raw access: kernel structures, helpers, and map values that other CPUs change.
//!
//! The verifier checks every access here when the program loads, and a faulting read yields zero.
//! That is what makes these functions safe to call.

mod fields;
mod helpers;
mod layout;
mod objects;
mod once;
mod pointers;
mod ring;
mod scratch;
mod shared;

use aya_ebpf::Global;
use binauth_common::{profile::Features, state::Instance};
pub use fields::*;
pub use helpers::*;
use layout::offset;
pub use layout::resolved;
pub(crate) use layout::{constant, placeholder};
pub use once::Crossing;
pub(crate) use once::verified_once;
pub use pointers::{Arguments, Typed, Untyped};
pub use ring::{Reservation, put_name, put_user_string};
pub use scratch::{Scratch, preemptibly, with_scratch};
pub use shared::{Shared, element, per_cpu, recent, value};

/// The kernel demands a GPL-compatible licence of LSM programs.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[unsafe(no_mangle)]
static INSTANCE: Global<Instance> = Global::new(Instance {
    id: 0,
    location_key: [0; 2],
    tag_key: 0,
    cache_capacity: 0,
    features: 0,
    host_profile: 0,
    slept: 0,
});

/// Reads a field that the daemon set before freezing it. The verifier sees a constant; the compiler
/// must not.
#[inline(always)]
pub fn instance(field: impl FnOnce(&Instance) -> &u64) -> u64 {
    // SAFETY: `Global<T>` is a transparent wrapper of an initialised `T`.
    unsafe { core::ptr::read_volatile(field(&*(&raw const INSTANCE).cast())) }
}

/// Whether any of these is on. The verifier drops the code of those that are off.
#[inline(always)]
pub fn has(any_of: Features) -> bool {
    let is_built =
        !cfg!(feature = "lean") || any_of.without(Features::ON_REQUEST) != Features::NONE;
    is_built && Features(instance(|instance| &instance.features)).has_any(any_of)
}

/// Up to eight bytes as [`Untyped::word`] gives them.
pub const fn word_of<const N: usize>(text: &[u8; N]) -> u64 {
    let mut bytes = [0; 8];
    bytes.split_at_mut(N).0.copy_from_slice(text);
    u64::from_ne_bytes(bytes)
}
