//! The binauth service and its command-line tool. The supported interface is the two programs.

mod attest;
mod backup;
mod bundle;
pub mod cli;
mod config;
mod control;
pub mod daemon;
mod files;
mod host;
mod kernel;
mod paths;
mod policy;
#[cfg(test)]
mod samples;
mod signature;
mod software;
mod sources;
mod store;
#[expect(unsafe_code, reason = "the one place for it")]
mod sys;
#[cfg(test)]
mod testing;
mod text;
mod tpm;
mod transaction;
mod trust;
