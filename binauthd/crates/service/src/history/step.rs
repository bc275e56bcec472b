//! What a change added and removed, one item at a time.

use std::{fmt, sync::Arc};

use binauth_policy::{Delta, Digest, Item, RawPath, Scope, State};
use serde::{Deserialize, Serialize};

use super::entry::Entry;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step<T = Item> {
    Added(T),
    Removed(T),
}

impl<'a> Step<&'a Item> {
    pub(crate) fn all_of(delta: &'a Delta) -> impl Iterator<Item = Self> {
        let added = delta.added.iter().map(Step::Added);
        added.chain(delta.removed.iter().map(Step::Removed))
    }
}

impl Step {
    pub fn item(&self) -> &Item {
        let (Self::Added(item) | Self::Removed(item)) = self;
        item
    }

    pub fn as_ref(&self) -> Step<&Item> {
        match self {
            Self::Added(item) => Step::Added(item),
            Self::Removed(item) => Step::Removed(item),
        }
    }
}

/// The history as the socket and a backup carry it: each change, and then its steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Line {
    Change {
        #[serde(flatten)]
        entry: Entry,
        /// Whether the host key vouches for it.
        verified: bool,
    },
    Step(Step),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    Added,
    Removed,
    Banned,
    Unbanned,
}

/// A step that concerns a file, as commands print it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Affected {
    pub change: Effect,
    #[serde(flatten)]
    pub path: Option<RawPath>,
    pub sha256: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<Arc<Scope>>,
    /// The path is that within a container image.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_image: bool,
}

impl Affected {
    pub fn of(step: Step<&Item>) -> Option<Self> {
        let (change, item) = match step {
            Step::Added(item @ Item::Ban(_)) => (Effect::Banned, item),
            Step::Removed(item @ Item::Ban(_)) => (Effect::Unbanned, item),
            Step::Added(item) => (Effect::Added, item),
            Step::Removed(item) => (Effect::Removed, item),
        };
        let record = item.any_record();
        Some(Self {
            change,
            path: record.map(|record| record.path.clone()),
            sha256: match item {
                Item::Ban(digest) => *digest,
                _ => record?.sha256,
            },
            id: record.map(|record| record.origin.id.clone()),
            state: record.map(|record| record.state),
            scope: record.and_then(|record| record.scope.clone()),
            in_image: matches!(item, Item::ImageFile(_)),
        })
    }
}

impl fmt::Display for Affected {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.change.serialize(&mut *out)?;
        match self.path.as_ref().filter(|path| !path.is_empty()) {
            Some(path) => write!(out, " {path} {}", &self.sha256.to_string()[..12])?,
            None => write!(out, " {}", self.sha256)?,
        }
        out.write_str(match self.state {
            _ if self.in_image => " (in an image)",
            Some(State::Pending) => " (pending)",
            Some(State::Retired) => " (retired)",
            _ => "",
        })?;
        let scope = self.scope.as_deref().unwrap_or(Scope::OPEN);
        out.write_str(&scope.as_options())?;
        scope
            .until
            .map_or(Ok(()), |until| write!(out, " until {until:.0}"))
    }
}
