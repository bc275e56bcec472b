//! OSV records, and which software they affect.

mod ecosystem;
mod matcher;
mod record;
mod subject;
#[cfg(test)]
mod tests;

pub use self::{
    matcher::{Finding, Matcher},
    record::Advisory,
};
