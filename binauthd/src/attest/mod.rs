//! The measurement list: what this host has run since it booted, in a hash chain that a PCR follows.

mod compare;
mod entry;
mod list;
mod report;
#[cfg(test)]
mod tests;

pub(crate) use compare::Reference;
pub(crate) use entry::{Entry, Kind, Line};
pub(crate) use list::{List, ListStatus};
pub(crate) use report::{Expected, Nonce, Part, Report};
use serde::Deserialize;

use crate::tpm::Pcr;

/// `[attestation]` in the configuration.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub(crate) measure: bool,
    pub(crate) pcr: Pcr,
}
