//! What tests are written with. Everything here panics on failure.

mod arch;
#[expect(unsafe_code, reason = "raw system calls")]
mod calls;
mod command;
mod daemon;
#[expect(unsafe_code, reason = "running code that was just written")]
mod injection;
mod login;
#[expect(unsafe_code, reason = "mmap and mprotect")]
mod mapping;
mod race;
mod samples;

pub(crate) use arch::*;
pub(crate) use calls::*;
pub(crate) use command::*;
pub(crate) use daemon::*;
pub(crate) use injection::*;
pub(crate) use login::*;
pub(crate) use mapping::*;
pub(crate) use race::*;
pub(crate) use samples::*;

/// Shell functions that make certificates.
pub(crate) const PKI: &str = include_str!("../../../../../pki.sh");
