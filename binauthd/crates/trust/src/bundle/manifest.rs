//! What a bundle says of itself, and so which hosts take it and when.

use std::collections::{BTreeMap, BTreeSet};

use binauth_policy::{Digest, Mode, config::bundle::Role};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Refusal;
use crate::signature::Certificate;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    pub serial: u64,
    pub created: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// A host needs one of these, if there are any.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub host_roles: BTreeSet<Role>,
    /// With no stage, all hosts take it at once.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rollout: Vec<Stage>,
    /// If there are any, they replace those that the host trusts for bundles.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub signers: Vec<Certificate>,
    /// Configuration, as TOML, that is read after the host's own.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub profiles: String,
    /// Keys that this version does not know. One may be a restriction, so no bundle is taken with
    /// any. They are still parsed, so that the daemon starts after a downgrade.
    #[serde(flatten)]
    pub unknown: BTreeMap<String, serde_json::Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stage {
    pub percent: u8,
    /// At once if absent, whatever the host's clock says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Timestamp>,
}

/// What decides whether a bundle is meant for a host.
pub struct Host {
    pub roles: BTreeSet<Role>,
    /// From 0 to 99. A stage reaches the positions below its percentage.
    pub position: u8,
    pub now: Timestamp,
}

impl Manifest {
    pub(super) fn check_target(&self, host: &Host) -> Result<(), Refusal> {
        let serial = self.serial;
        if let Some(at) = self.expires.filter(|&at| at <= host.now) {
            return Err(Refusal::Expired { serial, at });
        }
        if !self.host_roles.is_empty() && self.host_roles.is_disjoint(&host.roles) {
            let wanted = self
                .host_roles
                .iter()
                .map(Role::to_string)
                .collect::<Vec<_>>()
                .join(" or ");
            return Err(Refusal::OtherRole { serial, wanted });
        }
        let begun = self
            .rollout
            .iter()
            .filter(|stage| stage.from <= Some(host.now));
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
    pub fn settings(&self) -> [(&'static str, Option<String>); 7] {
        let listed = |words: Vec<String>| (!words.is_empty()).then(|| words.join(", "));
        let roles = self.host_roles.iter().map(Role::to_string);
        let stages = self
            .rollout
            .iter()
            .map(|Stage { percent, from }| match from {
                Some(from) => format!("{percent}% from {from:.0}"),
                None => format!("{percent}%"),
            });
        let signers = self
            .signers
            .iter()
            .map(|it| signer_label(&it.name(), it.fingerprint()));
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

/// A signer's name and the start of its fingerprint, since two keys may have one name.
pub fn signer_label(name: &str, fingerprint: Digest) -> String {
    format!("{} ({:.16})", name.escape_debug(), fingerprint.to_string())
}
