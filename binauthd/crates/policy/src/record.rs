//! A record: permission for one content at one place.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::{Digest, Privileges, RawPath, Scope, software::Manager};

/// Ordered by path first, so that a directory's records are neighbours. A path may have several.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Record {
    /// Absolute, with no symbolic link in it. Only an any-location record may leave it empty.
    #[serde(flatten)]
    pub path: RawPath,
    pub sha256: Digest,
    /// Unknown when the record came from a list that has no sizes.
    pub size: Option<u64>,
    pub any_location: bool,
    pub state: State,
    /// The set-ID bits and capabilities that the file may have. Unchecked while unknown, which
    /// they are until the file is on disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub privileges: Option<Privileges>,
    /// If a new record has none, it takes over that of its path, so that limits outlast upgrades.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<Arc<Scope>>,
    /// For a compressed kernel module, the digest of its content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expanded: Option<Box<Digest>>,
    #[serde(flatten)]
    pub origin: Arc<Origin>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    #[default]
    Current,
    /// Added ahead of a package transaction that is not yet reconciled. Allows what `Current` does.
    Pending,
    /// Superseded: allows only a deleted file, so that a running process can re-execute itself.
    /// Dropped at the next boot.
    Retired,
}

/// What software a file belongs to and who vouched for it. Shared by a package's records.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Origin {
    /// The software ID, as a package URL.
    pub id: String,
    /// How the record came to be, such as `file` or `dpkg`.
    pub source: String,
    /// Further facts, stored under the HMAC as they are.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: BTreeMap<String, String>,
}

impl Origin {
    /// The most text that an origin may hold.
    const MAX_LEN: usize = 4096;
    /// The attribute that lists the IDs of the software built into a file, with commas between.
    const COMPONENTS: &str = "components";
    /// Room for about 2,000 of them, beside [`Self::MAX_LEN`].
    const MAX_COMPONENTS_LEN: usize = 128 << 10;
    /// The attribute that lists a signature's roles, with commas between.
    pub const ROLES: &str = "roles";
    /// The source of what an installer wrote, and the attribute that names that installer.
    pub const INSTALLER: &str = "installer";

    /// Whether a package manager keeps the record up to date.
    pub fn is_package(&self) -> bool {
        [Manager::Dpkg, Manager::Rpm]
            .iter()
            .any(|manager| manager.name() == self.source)
    }

    pub fn new(id: impl Into<String>, source: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            source: source.into(),
            attributes: BTreeMap::new(),
        }
    }

    /// The software ID, and then those of the components.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        let components = self.attributes.get(Self::COMPONENTS);
        let components = components.into_iter().flat_map(|ids| ids.split(','));
        std::iter::once(&*self.id).chain(components)
    }

    pub fn set_components(&mut self, ids: impl IntoIterator<Item = String>) {
        match Vec::from_iter(ids).join(",") {
            ids if ids.is_empty() => self.attributes.remove(Self::COMPONENTS),
            ids => self.attributes.insert(Self::COMPONENTS.into(), ids),
        };
    }

    /// The attributes but for the components.
    pub fn facts(&self) -> impl Iterator<Item = (&String, &String)> {
        let attributes = self.attributes.iter();
        attributes.filter(|(name, _)| *name != Self::COMPONENTS)
    }

    fn len(&self) -> usize {
        let facts = self
            .facts()
            .map(|(name, value)| name.len() + value.len() + 1);
        self.id.len() + self.source.len() + facts.sum::<usize>()
    }
}

/// Lets records that are read one by one share their equal origins.
#[derive(Default)]
pub struct Origins(HashSet<Arc<Origin>>);

impl Origins {
    pub fn share(&mut self, origin: &mut Arc<Origin>) {
        match self.0.get(origin) {
            Some(shared) => *origin = shared.clone(),
            None => drop(self.0.insert(origin.clone())),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidRecord {
    #[error(
        "\"{0}\" is not an absolute path of at most {max} bytes without \".\" or \"..\"",
        max = RawPath::MAX_LEN
    )]
    Path(RawPath),
    #[error("the software ID and attributes of {0} exceed {max} bytes", max = Origin::MAX_LEN)]
    Origin(RawPath),
    #[error("the IDs of the components of {0} exceed {max} KiB", max = Origin::MAX_COMPONENTS_LEN >> 10)]
    Components(RawPath),
    #[error("the record of {0} names more than {max} users, groups, profiles and roles", max = Scope::MAX_NAMES)]
    Scope(RawPath),
}

impl Record {
    pub fn new(path: RawPath, sha256: Digest, size: Option<u64>, origin: Arc<Origin>) -> Self {
        Self {
            path,
            sha256,
            size,
            any_location: false,
            state: State::Current,
            privileges: None,
            scope: None,
            expanded: None,
            origin,
        }
    }

    pub fn scope(&self) -> &Scope {
        self.scope.as_deref().unwrap_or(Scope::OPEN)
    }

    pub fn retired(&self) -> Self {
        Self {
            any_location: false,
            state: State::Retired,
            ..self.clone()
        }
    }

    pub fn is_temporary(&self) -> bool {
        self.scope().until.is_some()
    }

    /// Given by the administrator, or by the file's signature.
    pub fn has_role(&self, role: &str) -> bool {
        let signed = self.origin.attributes.get(Origin::ROLES);
        self.scope().roles.contains(role)
            || signed.is_some_and(|roles| roles.split(',').any(|signed| signed == role))
    }

    pub fn validate(&self) -> Result<(), InvalidRecord> {
        if !(self.path.is_normal() || self.any_location && self.path.is_empty()) {
            return Err(InvalidRecord::Path(self.path.clone()));
        }
        if self.origin.len() > Origin::MAX_LEN {
            return Err(InvalidRecord::Origin(self.path.clone()));
        }
        let components = self.origin.attributes.get(Origin::COMPONENTS);
        if components.is_some_and(|ids| ids.len() > Origin::MAX_COMPONENTS_LEN) {
            return Err(InvalidRecord::Components(self.path.clone()));
        }
        if self.scope().name_count() > Scope::MAX_NAMES {
            return Err(InvalidRecord::Scope(self.path.clone()));
        }
        Ok(())
    }
}

/// One step of a requested change. The steps of a change apply in order, all or none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Edit {
    /// Adds a record beside the others of its path.
    Add(Record),
    /// Makes this the only record of its path. A temporary one replaces only those that are
    /// temporary and for the same users, so that its end takes nothing else away.
    Replace(Record),
    /// Removes exactly this record.
    Remove(Record),
    /// Adds a file of a container image, whose path is that within the image.
    AddToImage(Record),
    RemoveFromImage(Record),
    /// Refuses this content everywhere, whatever record has it.
    Ban(Digest),
    Unban(Digest),
    /// Writes or deletes a named text that the policy carries under its HMAC.
    SetDocument {
        name: String,
        content: Option<String>,
    },
}
