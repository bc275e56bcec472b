//! What tests are written with. Everything here panics on failure.

mod command;
mod daemon;
#[expect(unsafe_code, reason = "mmap and mprotect")]
mod mapping;
mod race;
mod samples;

pub(crate) use command::*;
pub(crate) use daemon::*;
pub(crate) use mapping::*;
pub(crate) use race::*;
pub(crate) use samples::*;
