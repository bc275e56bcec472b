//! Where the history ends, as the policy has it.

use std::collections::BTreeMap;

use binauth_policy::{Digest, Document, Policy};
use serde::{Deserialize, Serialize};

pub(crate) const DOCUMENT: Document<Head> = Document::named("history");

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Head {
    /// Of the last file.
    pub(super) number: u64,
    /// Of its first line.
    pub(super) sha256: Digest,
    /// The files of urgent changes for which the disk had no room, by number.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) unsaved: BTreeMap<u64, String>,
}

impl Head {
    pub(crate) fn of(policy: &Policy) -> Option<Self> {
        DOCUMENT.read(policy).ok()?
    }
}
