//! Bundles: one signed policy for many hosts.

mod applied;
pub(crate) mod diff;
mod envelope;
mod http;
mod manifest;
pub(crate) mod plan;
mod settings;
pub(crate) mod source;
mod status;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub(crate) use applied::{Applied, bans_of_bundle_alone, held_by_bundle, profiles, profiles_after};
pub(crate) use envelope::{Envelope, read_limited};
pub(crate) use http::Busy;
pub(crate) use manifest::{Host, Manifest, Role, Stage, signer_label};
pub(crate) use settings::Settings;
pub(crate) use status::{BundleStatus, PollState, PollStatus};

use crate::{
    policy::Item,
    signature::{Fault, FaultKind},
};

/// The `source` of the records that a bundle brought.
pub(crate) const SOURCE: &str = "bundle";
/// How long ahead a certificate's end is warned of.
pub(crate) const SIGNER_NOTICE: jiff::SignedDuration = jiff::SignedDuration::from_hours(21 * 24);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Bundle {
    pub(crate) manifest: Manifest,
    /// Records, files of images, and bans.
    pub(crate) items: BTreeSet<Item>,
}

/// Why a bundle, or a local change to what one brought, was turned down.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("not a usable bundle: {0}")]
    Malformed(String),
    #[error("the bundle is refused: {0}")]
    Signature(Fault),
    #[error("no signer is trusted for bundles; add one with `binauth trust add --for bundles`")]
    NoSigner,
    #[error("bundle {serial} expired at {at:.0}")]
    Expired { serial: u64, at: jiff::Timestamp },
    #[error("bundle {serial} is older than bundle {current}, which this host has")]
    Older { serial: u64, current: u64 },
    #[error(
        "this host has another bundle with the serial {0}; a changed bundle needs a higher one"
    )]
    SerialReused(u64),
    #[error("bundle {serial} is for hosts with the role {wanted}; see `bundle.roles`")]
    OtherRole { serial: u64, wanted: String },
    #[error(
        "bundle {serial} has reached {percent}% of hosts, and this one is at position {position}"
    )]
    Waiting {
        serial: u64,
        percent: u8,
        position: u8,
    },
    #[error(
        "{what} belongs to bundle {serial}; only a newer bundle or `binauth bundle remove` changes it"
    )]
    Held { what: String, serial: u64 },
}

impl Refusal {
    pub(crate) fn is_damage(&self) -> bool {
        match self {
            Self::Signature(fault) => {
                matches!(fault.kind, FaultKind::Altered | FaultKind::Malformed)
            }
            other => matches!(other, Self::Malformed(_)),
        }
    }
}
