//! The service that owns the policy in force, and the socket through which it is asked.

#![forbid(unsafe_code)]

pub mod attest;
pub mod backup;
pub mod bundle_file;
pub mod control;
pub mod daemon;
mod enforcer;
pub mod history;
pub mod store;
