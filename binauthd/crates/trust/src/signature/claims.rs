//! What a vendor says about a file, under the signature.

use std::collections::BTreeSet;

use binauth_policy::{software::Purl, text::quoted};
use rustix::thread::CapabilitySet;
use serde::{Deserialize, Serialize};

use super::{
    Fault, FaultKind,
    cms::SignerInfo,
    der::{self, UTF8_STRING},
    oid,
};

/// Signed as one attribute that holds this as JSON. An unknown key might be a restriction, so it
/// is refused.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Claims {
    /// A package URL, with the version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub roles: BTreeSet<String>,
    /// The user, by name or number, to whom the file may be set-user-ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set_uid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set_gid: Option<String>,
    /// Names such as `cap_net_raw`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub capabilities: BTreeSet<String>,
}

impl Claims {
    /// The most bytes of JSON.
    const MAX_LEN: usize = 2048;

    pub(super) fn of(signer: &SignerInfo<'_>) -> Result<Self, Fault> {
        let Some(mut value) = signer.attribute(oid::CLAIMS)? else {
            return Ok(Self::default());
        };
        let unsupported = |error: &dyn std::fmt::Display| {
            FaultKind::Unsupported.because(format_args!("the signed attributes: {error}"))
        };
        let mut claims: Self = serde_json::from_slice(value.bytes(UTF8_STRING)?)
            .map_err(|error| unsupported(&error))?;
        // The canonical form holds no control character, and is what limits and floors compare.
        let id = claims.id.as_deref().map(str::parse::<Purl>).transpose();
        claims.id = id
            .map_err(|error| unsupported(&error))?
            .map(|id| id.to_string());
        claims.validate().map_err(|error| unsupported(&error))?;
        Ok(claims)
    }

    fn json(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        der::encode(UTF8_STRING, &[&self.json()])
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn validate(&self) -> Result<(), String> {
        if self.json().len() > Self::MAX_LEN {
            return Err(format!("they exceed {} bytes", Self::MAX_LEN));
        }
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        for name in self.roles.iter().chain(&self.set_uid).chain(&self.set_gid) {
            if name.is_empty() || !name.bytes().all(is_allowed) {
                return Err(format!(
                    "{} is not a name of letters, digits, '.', '_' and '-'",
                    quoted(name)
                ));
            }
        }
        self.capabilities
            .iter()
            .try_for_each(|name| capability(name).map(drop))
    }

    pub fn capability_mask(&self) -> u64 {
        let known = self.capabilities.iter().flat_map(|name| capability(name));
        known.collect::<CapabilitySet>().bits()
    }
}

fn capability(name: &str) -> Result<CapabilitySet, String> {
    let upper = name.to_ascii_uppercase();
    let bare = upper.strip_prefix("CAP_").unwrap_or(&upper);
    CapabilitySet::from_name(bare).ok_or_else(|| format!("{} is not a capability", quoted(name)))
}

/// Turns `NET_RAW` or `CAP_NET_RAW` into `cap_net_raw`.
pub fn capability_name(name: &str) -> Result<String, String> {
    capability(name)?;
    let lower = name.to_ascii_lowercase();
    Ok(format!("cap_{}", lower.trim_start_matches("cap_")))
}
