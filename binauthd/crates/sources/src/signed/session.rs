//! One change to the trust store and to the records that rest on it.

use std::collections::BTreeMap;

use binauth_policy::{Edit, Policy, RawPath, Record, config::Expiry};
use binauth_trust::{TrustStore, signature::Fault, signed_record::is_signed};
use jiff::Timestamp;

/// A change being worked out. Its edits fit only the policy that it began with: on another, a file
/// could be enrolled under a signer that has just been removed, or a bundle's new signers
/// overwritten.
pub struct Session {
    pub store: TrustStore,
    pub(super) before: TrustStore,
    /// The signed records.
    pub(super) records: BTreeMap<RawPath, Vec<Record>>,
    pub(super) edits: Vec<Edit>,
    pub(super) expiry: Expiry,
    pub(super) now: Timestamp,
}

impl Session {
    pub fn new(policy: &Policy, expiry: Expiry) -> anyhow::Result<Self> {
        let mut records = BTreeMap::<_, Vec<_>>::new();
        for record in policy.records().filter(|record| is_signed(record)) {
            records
                .entry(record.path.clone())
                .or_default()
                .push(record.clone());
        }
        let store = TrustStore::of(policy)?;
        Ok(Self {
            before: store.clone(),
            store,
            records,
            edits: Vec::new(),
            expiry,
            now: Timestamp::now(),
        })
    }

    /// Removes the records that the store no longer supports, and says why.
    pub fn withdraw_unsupported(&mut self) -> Vec<(Record, Fault)> {
        let records = self.records.values().flatten();
        let withdrawn = self.store.withdraw(records, self.expiry, self.now);
        for (record, _) in &withdrawn {
            self.edits.push(Edit::Remove(record.clone()));
            self.records
                .entry(record.path.clone())
                .and_modify(|all| all.retain(|other| other != record));
        }
        withdrawn
    }

    /// Removes the signed records of `path`.
    pub fn forget(&mut self, path: &RawPath) {
        let records = self.records.remove(path).unwrap_or_default();
        self.edits.extend(records.into_iter().map(Edit::Remove));
    }

    /// The whole change.
    pub fn edits(&self) -> anyhow::Result<Vec<Edit>> {
        Ok([self.store.edits_since(&self.before)?, self.edits.clone()].concat())
    }
}
