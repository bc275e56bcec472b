//! The `[bundle]` table of the configuration.

use std::{collections::BTreeSet, fs, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer, de::Error};

use super::{Host, Role, http::Access, source::Source};
use crate::{config::AbsolutePath, policy::Digest};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub(crate) source: Option<Source>,
    #[serde(deserialize_with = "interval")]
    pub(crate) interval: Duration,
    ca_file: AbsolutePath,
    token_file: Option<AbsolutePath>,
    roles: BTreeSet<Role>,
    #[serde(deserialize_with = "position")]
    rollout_position: Option<u8>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            source: None,
            interval: Duration::from_secs(300),
            ca_file: AbsolutePath("/etc/ssl/certs/ca-certificates.crt".into()),
            token_file: None,
            roles: BTreeSet::new(),
            rollout_position: None,
        }
    }
}

impl Settings {
    pub(crate) fn access(&self) -> Access<'_> {
        Access {
            ca_file: &self.ca_file.0,
            token_file: self.token_file.as_ref().map(|file| &*file.0),
        }
    }

    pub(crate) fn host(&self) -> Host {
        Host {
            roles: self.roles.clone(),
            position: self.rollout_position.unwrap_or_else(own_position),
            now: Timestamp::now(),
        }
    }
}

/// The same for every bundle, so that the same hosts go first. Clones of an image may share a
/// machine ID, or a name, but seldom both.
fn own_position() -> u8 {
    let mut identity = fs::read("/etc/machine-id").unwrap_or_default();
    identity.extend(rustix::system::uname().nodename().to_bytes());
    (Digest::of(&identity).words()[0] % 100) as u8
}

fn interval<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let duration = String::deserialize(deserializer)?
        .to_lowercase()
        .parse::<SignedDuration>();
    (duration.ok())
        .filter(|duration| (1..=86_400).contains(&duration.as_secs()))
        .map(SignedDuration::unsigned_abs)
        .ok_or_else(|| D::Error::custom(r#"expected a duration from "1s" to "24h", such as "5m""#))
}

fn position<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u8>, D::Error> {
    match i64::deserialize(deserializer)? {
        position @ 0..100 => Ok(Some(position as u8)),
        _ => Err(D::Error::custom("expected a number from 0 to 99")),
    }
}
