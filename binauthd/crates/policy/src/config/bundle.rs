//! The `[bundle]` table of the configuration.

use std::{collections::BTreeSet, fmt, path::PathBuf, str::FromStr, time::Duration};

use http::Uri;
use jiff::SignedDuration;
use serde::{Deserialize, Deserializer, Serialize, de::Error};

use crate::AbsolutePath;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub source: Option<Source>,
    #[serde(deserialize_with = "interval")]
    pub interval: Duration,
    pub ca_file: AbsolutePath,
    pub token_file: Option<AbsolutePath>,
    pub roles: BTreeSet<Role>,
    #[serde(deserialize_with = "position")]
    pub rollout_position: Option<u8>,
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

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Source {
    File(PathBuf),
    Url(Uri),
}

impl TryFrom<String> for Source {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let path = text.strip_prefix("file://").unwrap_or(&text);
        if path.starts_with('/') {
            return Ok(Self::File(path.into()));
        }
        text.trim()
            .parse::<Uri>()
            .ok()
            .filter(|url| matches!(url.scheme_str(), Some("http" | "https")))
            .map(Self::Url)
            .ok_or("expected an https:// or http:// URL, or an absolute path")
    }
}

/// A kind of host, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Role(String);

impl FromStr for Role {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.trim().to_ascii_lowercase();
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        ((1..=64).contains(&name.len()) && name.bytes().all(is_plain))
            .then_some(Self(name))
            .ok_or("a role is 1 to 64 letters, digits, dots, dashes and underscores")
    }
}

impl TryFrom<String> for Role {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for Role {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

pub(super) fn interval<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let duration = String::deserialize(deserializer)?
        .to_lowercase()
        .parse::<SignedDuration>();
    duration
        .ok()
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
