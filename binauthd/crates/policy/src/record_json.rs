//! Reads a record from JSON. An unknown or repeated key is an error at any depth: it may be a
//! misspelt limit, and the record would then allow more than its author meant.

use std::{collections::BTreeMap, sync::Arc};

use serde::{
    Deserialize, Deserializer,
    de::{Error, IgnoredAny},
};

use crate::{Digest, Origin, Privileges, RawPath, Record, Scope, State};

/// The keys of a [`Record`], side by side, since serde cannot deny unknown keys beside `flatten`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JsonRecord {
    path: String,
    path_hex: Option<String>,
    sha256: Digest,
    size: Option<u64>,
    #[serde(default)]
    any_location: bool,
    #[serde(default)]
    state: State,
    privileges: Option<JsonPrivileges>,
    scope: Option<Arc<Scope>>,
    expanded: Option<Box<Digest>>,
    /// Like `source`, required by [`Self::into_record`]. A caller may supply it first.
    pub id: Option<String>,
    pub source: Option<String>,
    #[serde(default)]
    attributes: BTreeMap<String, String>,
    /// `binauth list` prints this beside a record.
    #[serde(rename = "last_used")]
    _last_used: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonPrivileges {
    set_user: Option<u32>,
    set_group: Option<u32>,
    capabilities: u64,
}

impl JsonRecord {
    pub fn into_record<E: Error>(self) -> Result<Record, E> {
        let origin = Origin {
            id: self.id.ok_or_else(|| E::missing_field("id"))?,
            source: self.source.ok_or_else(|| E::missing_field("source"))?,
            attributes: self.attributes,
        };
        Ok(Record {
            path: RawPath::from_json(self.path, self.path_hex).map_err(E::custom)?,
            sha256: self.sha256,
            size: self.size,
            any_location: self.any_location,
            state: self.state,
            privileges: self.privileges.map(|json| Privileges {
                set_user: json.set_user,
                set_group: json.set_group,
                capabilities: json.capabilities,
            }),
            scope: self.scope,
            expanded: self.expanded,
            origin: origin.into(),
        })
    }
}

impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        JsonRecord::deserialize(deserializer)?.into_record()
    }
}
