//! What crosses the kernel boundary, and the decision that both sides share.
//!
//! The BPF programs inline most of this, so it avoids panics and large copies.

#![cfg_attr(not(test), no_std)]

pub mod cache;
pub mod container;
pub mod decision;
pub mod event;
pub mod filesystem;
pub mod install;
pub mod layout;
pub mod location;
pub mod profile;
pub mod program;
pub mod request;
pub mod rules;
pub mod script;
pub mod self_test;
pub mod sha256;
pub mod state;
pub mod watch;

/// Names the layout of every map that outlives a daemon. Raise it when one changes, and the next
/// daemon starts with fresh maps.
pub const MAP_LAYOUT_VERSION: u32 = 5;

/// A SHA-256 digest as machine words, which BPF compares and copies cheaply.
pub type Words = [u64; 4];

/// One round of a fast mixing function. A secret `key` makes the result unpredictable.
#[inline(always)]
pub fn mix(state: u64, word: u64, key: u64) -> u64 {
    let product = (state ^ word).wrapping_mul(key | 1);
    product ^ (product >> 32)
}

/// `0..count`, in a loop that the compiler cannot unroll. Linux 7.3 analyses a function afresh for
/// each call instruction that gives it a pointer to the stack, so one call in a loop loads much
/// faster than several.
#[inline(always)]
pub fn steps(count: u32) -> core::ops::Range<u32> {
    0..core::hint::black_box(u64::from(count)) as u32
}

/// Declares a `u8` enum whose variants have the names that users see.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        pub enum $name {
            $($(#[$doc])* #[cfg_attr(feature = "serde", serde(rename = $text))] $variant,)+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            #[inline(always)]
            pub fn from_code(code: u8) -> Option<Self> {
                // Not a table, whose bounds the verifier loses track of.
                $(if code == Self::$variant as u8 {
                    return Some(Self::$variant);
                })+
                None
            }

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }
        }

        impl core::fmt::Display for $name {
            fn fmt(&self, out: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                out.pad(self.name())
            }
        }
    };
}
pub(crate) use named_enum;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(0xb1a0),
        failure_persistence: None,
        ..Default::default()
    }
}
