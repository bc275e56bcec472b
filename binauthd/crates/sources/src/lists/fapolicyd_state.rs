//! What fapolicyd's rules have said so far.

use std::collections::{HashMap, HashSet};

use binauth_policy::Digest;

/// fapolicyd is asked twice about a program, and each time the first rule to match decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Permission {
    Open,
    Execute,
}

/// What the rules so far have said. It spans files, since fapolicyd reads them as one.
#[derive(Debug, Default)]
pub(super) struct RulesSoFar {
    pub(super) sets: HashMap<String, String>,
    /// Whether the first rule to match allows. Without a digest, it is about every file.
    pub(super) verdicts: HashMap<(Permission, Option<Digest>), bool>,
    /// Denied to some subjects or in some places, so a record for everyone would be too wide.
    pub(super) partly_denied: HashSet<Digest>,
}
