//! The command lines of `binauth` and `binauthd`. The supported interface is those two programs.

#![forbid(unsafe_code)]

pub mod cli;
pub mod daemon;
