//! What a bundle says of itself, and so which hosts take it and when.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Refusal;
use crate::{
    policy::{Digest, Mode},
    signature::Certificate,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) serial: u64,
    pub(crate) created: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) expires: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) mode: Option<Mode>,
    /// A host needs one of these, if there are any.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) host_roles: BTreeSet<Role>,
    /// With no stage, all hosts take it at once.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) rollout: Vec<Stage>,
    /// If there are any, they replace those that the host trusts for bundles.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) signers: Vec<Certificate>,
    /// Configuration, as TOML, that is read after the host's own.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) profiles: String,
    /// Such a key may be a restriction, so no bundle is taken with one. But the daemon must start
    /// after a downgrade, with the bundle that a later version took.
    #[serde(flatten)]
    pub(crate) unknown: BTreeMap<String, serde_json::Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Stage {
    pub(crate) percent: u8,
    /// At once if absent, whatever the host's clock says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) from: Option<Timestamp>,
}

/// A kind of host, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Role(String);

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

/// What decides whether a bundle is meant for a host.
pub(crate) struct Host {
    pub(crate) roles: BTreeSet<Role>,
    /// From 0 to 99. A stage reaches the positions below its percentage.
    pub(crate) position: u8,
    pub(crate) now: Timestamp,
}

impl Manifest {
    pub(super) fn check_target(&self, host: &Host) -> Result<(), Refusal> {
        let serial = self.serial;
        if let Some(at) = self.expires.filter(|&at| at <= host.now) {
            return Err(Refusal::Expired { serial, at });
        }
        if !self.host_roles.is_empty() && self.host_roles.is_disjoint(&host.roles) {
            let wanted = Vec::from_iter(self.host_roles.iter().map(Role::to_string)).join(" or ");
            return Err(Refusal::OtherRole { serial, wanted });
        }
        let begun = (self.rollout.iter()).filter(|stage| stage.from <= Some(host.now));
        let percent = begun.map(|stage| stage.percent).max().unwrap_or(0);
        if !self.rollout.is_empty() && host.position >= percent {
            return Err(Refusal::Waiting {
                serial,
                percent,
                position: host.position,
            });
        }
        Ok(())
    }

    /// Each setting that is given, in words.
    pub(crate) fn settings(&self) -> [(&'static str, Option<String>); 7] {
        let listed = |words: Vec<String>| (!words.is_empty()).then(|| words.join(", "));
        let roles = self.host_roles.iter().map(Role::to_string);
        let stages = self
            .rollout
            .iter()
            .map(|Stage { percent, from }| match from {
                Some(from) => format!("{percent}% from {from:.0}"),
                None => format!("{percent}%"),
            });
        let signers = (self.signers.iter()).map(|it| signer_label(&it.name(), it.fingerprint()));
        [
            ("serial", Some(self.serial.to_string())),
            ("created", Some(format!("{:.0}", self.created))),
            ("expires", self.expires.map(|time| format!("{time:.0}"))),
            ("mode", self.mode.map(|mode| mode.to_string())),
            ("host_roles", listed(roles.collect())),
            ("rollout", listed(stages.collect())),
            ("signers", listed(signers.collect())),
        ]
    }
}

/// Two keys may have one name.
pub(crate) fn signer_label(name: &str, fingerprint: Digest) -> String {
    format!("{} ({:.16})", name.escape_debug(), fingerprint.to_string())
}
