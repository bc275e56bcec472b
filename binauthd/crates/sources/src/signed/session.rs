//! One change to the trust store and to the records that rest on it.

use std::{collections::BTreeMap, fs::File};

use binauth_policy::{Edit, Item, RawPath, Record, config::Expiry};
use binauth_trust::{Store, basis::is_signed, signature::Fault};
use jiff::Timestamp;

/// Holds a lock until it is dropped. Without one, a file could be enrolled under a signer that
/// another command has just removed, after that command has looked for its records.
pub struct Session {
    pub store: Store,
    pub(super) before: Store,
    /// The signed records.
    pub(super) records: BTreeMap<RawPath, Vec<Record>>,
    pub(super) edits: Vec<Edit>,
    pub(super) expiry: Expiry,
    pub(super) now: Timestamp,
    _lock: File,
}

impl Session {
    pub fn new(items: Vec<Item>, expiry: Expiry, lock: File) -> anyhow::Result<Self> {
        let (mut documents, mut records) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for item in items {
            match item {
                Item::Document { name, content } => drop(documents.insert(name, content)),
                Item::Record(record) if is_signed(&record) => {
                    records.entry(record.path.clone()).or_default().push(record);
                }
                _ => {}
            }
        }
        let store = Store::from_documents(&documents)?;
        Ok(Self {
            before: store.clone(),
            store,
            records,
            edits: Vec::new(),
            expiry,
            now: Timestamp::now(),
            _lock: lock,
        })
    }

    /// Removes the records that the store no longer supports, and says why.
    pub fn withdraw_unsupported(&mut self) -> Vec<(Record, Fault)> {
        let records = self.records.values().flatten();
        let withdrawn = self.store.withdraw(records, self.expiry, self.now);
        for (record, _) in &withdrawn {
            self.edits.push(Edit::Remove(record.clone()));
            (self.records.entry(record.path.clone()))
                .and_modify(|all| all.retain(|other| other != record));
        }
        withdrawn
    }

    /// Removes the signed records of `path`.
    pub fn forget(&mut self, path: &RawPath) {
        let records = self.records.remove(path).unwrap_or_default();
        self.edits.extend(records.into_iter().map(Edit::Remove));
    }

    /// The whole change. Submit it before the session ends.
    pub fn edits(&self) -> anyhow::Result<Vec<Edit>> {
        Ok([self.store.edits_since(&self.before)?, self.edits.clone()].concat())
    }
}
