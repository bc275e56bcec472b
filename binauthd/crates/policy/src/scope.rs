//! Whom a record is for, for how long, and what it permits beyond running.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Name;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scope {
    /// The caller must be one of these users or in one of `groups`, unless both are empty.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub users: BTreeSet<u32>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub groups: BTreeSet<u32>,
    /// Empty for every profile.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub profiles: BTreeSet<Name>,
    /// Admit the program to profiles that demand one of them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub roles: BTreeSet<String>,
    /// The program may make code of its own.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub jit: bool,
    /// The file opens for reading only with enrolled content.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pin: bool,
    /// The record is an exception, which ends then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}

impl Scope {
    /// The most users, groups, profiles and roles that one record may name.
    pub const MAX_NAMES: usize = 256;

    pub const OPEN: &Self = &Self {
        users: BTreeSet::new(),
        groups: BTreeSet::new(),
        profiles: BTreeSet::new(),
        roles: BTreeSet::new(),
        jit: false,
        pin: false,
        until: None,
    };

    pub(crate) fn names_people(&self) -> bool {
        !(self.users.is_empty() && self.groups.is_empty())
    }

    pub(crate) fn is_limited(&self) -> bool {
        self.names_people() || !self.profiles.is_empty()
    }

    pub(crate) fn name_count(&self) -> usize {
        self.users.len() + self.groups.len() + self.profiles.len() + self.roles.len()
    }

    /// The options of `binauth enroll` that give this scope but for its deadline, each after a space.
    pub fn as_options(&self) -> String {
        let users = self.users.iter().map(|uid| format!(" --user {uid}"));
        let groups = self.groups.iter().map(|gid| format!(" --group {gid}"));
        let profiles = self
            .profiles
            .iter()
            .map(|name| format!(" --profile {name}"));
        let roles = self
            .roles
            .iter()
            .map(|role| format!(" --role {}", crate::text::shell_word(role.as_bytes())));
        let flags = [(self.jit, " --jit"), (self.pin, " --pin")];
        let flags = flags
            .into_iter()
            .filter(|flag| flag.0)
            .map(|flag| flag.1.into());
        users
            .chain(groups)
            .chain(profiles)
            .chain(roles)
            .chain(flags)
            .collect()
    }
}
