//! What a host remembers of its bundle. It is kept in documents of the policy, so that it changes
//! in one step with the records, and no record needs to hold the serial.

use std::collections::BTreeSet;

use binauth_policy::{Digest, Document, Edit, Item, Policy, Preview, Record, State};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{BundleStatus, Manifest, SOURCE};

type Digests = Document<BTreeSet<Digest>>;

pub(super) const APPLIED: Document<Applied> = Document::named("bundle");
/// The digests that the bundle bans.
pub(super) const BANS: Digests = Document::named("bundle-bans");
/// Those of them that the administrator has banned too, and that outlast the bundle's ban.
pub(super) const LOCAL_BANS: Digests = Document::named("bundle-local-bans");

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Applied {
    pub manifest: Manifest,
    pub sha256: Digest,
    pub signer: String,
    pub fingerprint: Digest,
    pub time: Timestamp,
    pub records: usize,
}

impl Applied {
    pub fn of(policy: &Policy) -> anyhow::Result<Option<Self>> {
        Ok(APPLIED.read(policy)?)
    }

    pub fn status(self, policy: &Policy, now: Timestamp) -> BundleStatus {
        let in_force = records(policy).filter(|(_, record)| record.state == State::Current);
        BundleStatus {
            serial: self.manifest.serial,
            sha256: self.sha256,
            signer: self.signer,
            created: self.manifest.created,
            age_seconds: now.duration_since(self.manifest.created).as_secs().max(0),
            applied: self.time,
            expires: self.manifest.expires,
            records: self.records,
            missing_records: self.records.saturating_sub(in_force.count()),
            mode_differs: self
                .manifest
                .mode
                .is_some_and(|mode| mode != policy.mode().mode),
        }
    }
}

/// The configuration that the policy's bundle carries.
pub fn profiles(policy: Preview<'_>) -> anyhow::Result<String> {
    Ok(APPLIED
        .read(policy)?
        .map(|applied| applied.manifest.profiles)
        .unwrap_or_default())
}

pub(super) fn records(policy: &Policy) -> impl Iterator<Item = (&Item, &Record)> {
    policy
        .items
        .iter()
        .filter_map(|item| Some((item, item.any_record()?)))
        .filter(|(_, record)| record.origin.source == SOURCE)
}

/// The records and bans that the bundle brought.
pub fn held_by_bundle(policy: &Policy) -> anyhow::Result<BTreeSet<Item>> {
    let bans = digests(policy, BANS)?.into_iter().map(Item::Ban);
    Ok(records(policy)
        .map(|(item, _)| item.clone())
        .chain(bans)
        .collect())
}

/// The bans that end when the bundle lifts them.
pub fn bans_of_bundle_alone(policy: &Policy) -> anyhow::Result<BTreeSet<Digest>> {
    Ok(&digests(policy, BANS)? - &digests(policy, LOCAL_BANS)?)
}

pub(super) fn digests(policy: &Policy, document: Digests) -> anyhow::Result<BTreeSet<Digest>> {
    Ok(document.read(policy)?.unwrap_or_default())
}

pub(super) fn write_digests(
    document: Digests,
    digests: &BTreeSet<Digest>,
) -> serde_json::Result<Edit> {
    document.write((!digests.is_empty()).then_some(digests))
}
