//! Package transactions. The new version's code is enrolled beside the old before anything is
//! unpacked; afterwards, whichever version is not on disk is retired.

pub mod apt;
mod diverted;
mod dpkg_command;
mod prepare;
mod provenance;
mod reconcile;
mod spool;
#[cfg(test)]
mod tests;

pub use diverted::follow_diversions;
pub use dpkg_command::DpkgCommand;
pub use prepare::{Incoming, prepare};
pub(crate) use provenance::PROVENANCE;
pub use provenance::{IN_TRANSIT, Provenance};
pub use reconcile::{Unstarted, reconcile};
pub use spool::Spool;
