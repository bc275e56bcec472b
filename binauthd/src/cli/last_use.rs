//! When each record was last used.

use std::collections::HashMap;

use binauth_policy::{Digest, RawPath, Record};
use binauth_service::control::{
    Client,
    protocol::{LastUse, Request},
};
use jiff::{Timestamp, civil::Date};

#[derive(Default)]
pub(super) struct LastUses {
    /// Nothing is known of earlier days.
    pub(super) since: Option<Date>,
    paths: HashMap<RawPath, Date>,
    contents: HashMap<Digest, Date>,
    /// By ID.
    pub(super) images: HashMap<Digest, Timestamp>,
}

impl LastUses {
    pub(super) fn read(client: &Client, is_thorough: bool) -> anyhow::Result<Self> {
        let mut uses = Self::default();
        for item in client.each(&Request::LastUses { is_thorough })? {
            match item? {
                LastUse::KnownSince(day) => uses.since = Some(day),
                LastUse::Path(path, day) => drop(uses.paths.insert(path, day)),
                LastUse::Content(sha256, day) => drop(uses.contents.insert(sha256, day)),
                LastUse::Image(id, time) => drop(uses.images.insert(id, time)),
            }
        }
        Ok(uses)
    }

    pub(super) fn of(&self, record: &Record) -> Option<Date> {
        let elsewhere = self
            .contents
            .get(&record.sha256)
            .filter(|_| record.any_location);
        self.paths.get(&record.path).max(elsewhere).copied()
    }
}
