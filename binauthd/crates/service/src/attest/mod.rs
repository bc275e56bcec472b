//! The measurement list: what this host has run since it booted, in a hash chain that a PCR follows.

mod compare;
mod entry;
mod list;
mod report;
#[cfg(test)]
mod tests;

pub use compare::Reference;
pub use entry::{Entry, Kind, Line};
pub use list::{List, ListStatus};
pub use report::{Expected, Nonce, Part, Report};
