//! What tests are written with. Everything here panics on failure.

mod command;
mod daemon;
mod samples;

pub(crate) use command::*;
pub(crate) use daemon::*;
pub(crate) use samples::*;
