//! Keeps upgrades and watched directories from enrolling what the administrator has revoked.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use binauth_policy::{
    Edit, RawPath,
    revocation::{self, Revocations},
    text::shell_word,
};
use binauth_service::control::Client;

use super::{output::warn, selection::resolve};

/// The most withheld files that are named.
const MAX_NAMED: usize = 20;

pub(super) struct Revoked {
    revocations: Revocations,
    /// The files below a revoked directory that have been enrolled since.
    enrolled: HashSet<RawPath>,
}

impl Revoked {
    pub(super) fn read(client: &Client) -> anyhow::Result<Self> {
        let revocations = Revocations::of(&client.policy_without_records()?);
        let mut enrolled = HashSet::new();
        if !revocations.is_empty() {
            let records = client.records_under(&Vec::from_iter(revocations.paths().cloned()))?;
            enrolled.extend(records.into_iter().map(|record| record.path));
        }
        Ok(Self {
            revocations,
            enrolled,
        })
    }

    pub(super) fn covers(&self, path: &Path) -> bool {
        self.revocations.covering(path).is_some() && !self.enrolled.contains(&path.into())
    }

    /// Takes out the edits that would enrol a revoked file, and names those files.
    pub(super) fn withhold(&self, edits: &mut Vec<Edit>) {
        let mut withheld = BTreeSet::new();
        edits.retain(|edit| match edit {
            Edit::Add(record) if self.covers(record.path.as_path()) => {
                withheld.insert(record.path.clone());
                false
            }
            _ => true,
        });
        for path in withheld.iter().take(MAX_NAMED) {
            let revoked = self.revocations.covering(path.as_path()).unwrap_or(path);
            warn(format_args!(
                "{path} stays revoked, and will not run; `binauth revoke --undo {}` lifts that",
                shell_word(revoked.as_bytes())
            ));
        }
        if withheld.len() > MAX_NAMED {
            warn(format_args!(
                "{} more stay revoked; see `binauth list --revoked`",
                withheld.len() - MAX_NAMED
            ));
        }
    }

    /// The edits that lift the revocations at and below these paths.
    pub(super) fn lift(&self, paths: &[PathBuf]) -> anyhow::Result<Vec<Edit>> {
        let mut edits = Vec::new();
        for path in paths {
            let path = resolve(&std::path::absolute(path)?);
            let below = self
                .revocations
                .paths()
                .filter(|revoked| revoked.as_path().starts_with(&path));
            edits.extend(below.map(revocation::lift));
        }
        Ok(edits)
    }
}
