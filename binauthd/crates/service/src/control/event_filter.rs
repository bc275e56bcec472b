//! Which events a reader wants.

use binauth_policy::{Digest, RawPath, Reason};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::event::Event;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EventFilter {
    /// Allowed starts, in place of refusals.
    pub runs: bool,
    pub since: Option<Timestamp>,
    /// The user or the login user.
    pub user: Option<u32>,
    /// At or below one of these, unless there is none.
    pub paths: Vec<RawPath>,
    pub reason: Option<Reason>,
    pub unit: Option<String>,
    /// A name, or the start of an ID.
    pub container: Option<String>,
    pub digest: Option<Digest>,
}

impl EventFilter {
    pub(crate) fn admits(&self, event: &Event) -> bool {
        let is_below = |path: &RawPath| event.path.as_path().starts_with(path);
        let is_in_container = |name: &String| {
            event.container.as_ref() == Some(name)
                || event
                    .container_id
                    .as_ref()
                    .is_some_and(|id| id.starts_with(name))
        };
        self.since.is_none_or(|since| event.time >= since)
            && self
                .user
                .is_none_or(|uid| event.uid == uid || event.auid == Some(uid))
            && (self.paths.is_empty() || self.paths.iter().any(is_below))
            && self.reason.is_none_or(|reason| event.reason == reason)
            && (self.unit.is_none() || event.unit == self.unit)
            && self.container.as_ref().is_none_or(is_in_container)
            && (self.digest.is_none() || event.sha256 == self.digest)
    }
}
