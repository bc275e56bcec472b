//! Bundles: one signed policy for many hosts.

mod applied;
pub mod diff;
pub mod download;
mod envelope;
mod manifest;
pub mod plan;
mod refusal;
mod status;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use self::refusal::Refusal;
use binauth_policy::Item;

pub use applied::{Applied, bans_of_bundle_alone, held_by_bundle, profiles};
pub use envelope::{Envelope, MAX_LEN};
pub use manifest::{Host, Manifest, Stage, signer_label};
pub use status::{BundleStatus, PollState, PollStatus};

/// The `source` of the records that a bundle brought.
pub const SOURCE: &str = "bundle";
/// How long ahead a certificate's end is warned of.
pub const SIGNER_NOTICE: jiff::SignedDuration = jiff::SignedDuration::from_hours(21 * 24);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bundle {
    pub manifest: Manifest,
    /// Records, files of images, and bans.
    pub items: BTreeSet<Item>,
}
