//! The checks, on a made-up kernel.

mod code;
pub(super) mod fake;
mod lists;
