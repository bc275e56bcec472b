//! Checks signatures and bundles against the signers that a policy trusts. No I/O.

#![forbid(unsafe_code)]

pub mod authority;
pub mod basis;
pub mod bundle;
pub mod floors;
mod limits;
pub mod signature;
mod store;

pub use limits::Limits;
pub use store::{Entry, Store};
