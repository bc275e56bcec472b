//! Checks signatures and bundles against the signers that a policy trusts. No I/O.

#![forbid(unsafe_code)]

pub mod bundle;
pub mod bundle_signers;
pub mod floors;
mod limits;
pub mod signature;
pub mod signed_record;
mod trust_store;

pub use limits::Limits;
pub use trust_store::{TrustStore, TrustedSigner};
