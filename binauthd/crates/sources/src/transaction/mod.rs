//! Package transactions. The new version's code is enrolled beside the old before anything is
//! unpacked; afterwards, whichever version is not on disk is retired.

pub mod apt;
mod prepare;
mod reconcile;
mod spool;
#[cfg(test)]
mod tests;

pub use prepare::{Incoming, prepare};
pub use reconcile::{Unstarted, reconcile};
pub use spool::Spool;

/// The attribute that says what stood behind a package.
const PROVENANCE: &str = "provenance";
/// The `source` of a record that lets a file run while a diversion moves it.
const IN_TRANSIT: &str = "diversion";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provenance {
    /// apt had its digest from a signed Release, or dnf checked its signature.
    Signed,
    /// The package manager accepted it without a signature.
    Unsigned,
    /// It was named to `binauth enroll`.
    Administrator,
}

impl Provenance {
    fn name(self) -> &'static str {
        match self {
            Self::Signed => "signed",
            Self::Unsigned => "unsigned",
            Self::Administrator => "administrator",
        }
    }
}
