//! The binauth service and its command-line tool. The supported interface is the two programs.

pub mod cli;
mod policy;
#[cfg(test)]
mod samples;
mod software;
mod sources;
#[cfg(test)]
mod testing;
mod text;
mod transaction;
