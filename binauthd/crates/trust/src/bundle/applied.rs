//! What a host remembers of its bundle. It is kept in documents of the policy, so that it changes
//! in one step with the records, and no record needs to hold the serial.

use std::collections::BTreeSet;

use anyhow::Context;
use binauth_policy::{Delta, Digest, Edit, Item, Policy, Record, State};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{BundleStatus, Manifest, SOURCE};

pub(super) const APPLIED: &str = "bundle";
/// The digests that the bundle bans.
pub(super) const BANS: &str = "bundle-bans";
/// Those of them that the administrator has banned too, and that outlast the bundle's ban.
pub(super) const LOCAL_BANS: &str = "bundle-local-bans";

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
        read(policy, APPLIED)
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
            mode_differs: (self.manifest.mode).is_some_and(|mode| mode != policy.mode().mode),
        }
    }
}

/// The configuration that the policy's bundle carries.
pub fn profiles(policy: &Policy) -> anyhow::Result<String> {
    Ok(Applied::of(policy)?
        .map(|applied| applied.manifest.profiles)
        .unwrap_or_default())
}

/// As [`profiles`], if `delta` changes the bundle.
pub fn profiles_after(delta: &Delta) -> anyhow::Result<Option<String>> {
    let is_applied = |item: &&Item| matches!(item, Item::Document { name, .. } if name == APPLIED);
    let items = BTreeSet::from_iter(delta.added.iter().filter(is_applied).cloned());
    let is_changed = !items.is_empty() || delta.removed.iter().any(|item| is_applied(&item));
    is_changed
        .then(|| profiles(&Policy { serial: 0, items }))
        .transpose()
}

pub(super) fn records(policy: &Policy) -> impl Iterator<Item = (&Item, &Record)> {
    (policy.items.iter())
        .filter_map(|item| Some((item, item.any_record()?)))
        .filter(|(_, record)| record.origin.source == SOURCE)
}

/// The records and bans that the bundle brought.
pub fn held_by_bundle(policy: &Policy) -> anyhow::Result<BTreeSet<Item>> {
    let bans = digests(policy, BANS)?.into_iter().map(Item::Ban);
    Ok((records(policy).map(|(item, _)| item.clone()).chain(bans)).collect())
}

/// The bans that end when the bundle lifts them.
pub fn bans_of_bundle_alone(policy: &Policy) -> anyhow::Result<BTreeSet<Digest>> {
    Ok(&digests(policy, BANS)? - &digests(policy, LOCAL_BANS)?)
}

pub(super) fn digests(policy: &Policy, name: &str) -> anyhow::Result<BTreeSet<Digest>> {
    Ok(read(policy, name)?.unwrap_or_default())
}

fn read<T: DeserializeOwned>(policy: &Policy, wanted: &str) -> anyhow::Result<Option<T>> {
    let json = policy.settings().find_map(|item| match item {
        Item::Document { name, content } if name == wanted => Some(content),
        _ => None,
    });
    (json.map(|json| serde_json::from_str(json)).transpose())
        .with_context(|| format!("cannot read the policy's {wanted}"))
}

pub(super) fn write(name: &str, value: Option<&impl Serialize>) -> anyhow::Result<Edit> {
    Ok(Edit::SetDocument {
        name: name.into(),
        content: value.map(serde_json::to_string).transpose()?,
    })
}

pub(super) fn write_digests(name: &str, digests: &BTreeSet<Digest>) -> anyhow::Result<Edit> {
    write(name, Some(digests).filter(|digests| !digests.is_empty()))
}
