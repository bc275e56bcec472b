//! The binauth service and its command-line tool. The supported interface is the two programs.

pub mod cli;
mod policy;
mod software;
mod sources;
#[cfg(test)]
mod testing;
mod text;
