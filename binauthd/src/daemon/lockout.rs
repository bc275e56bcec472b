//! Declines changes that would keep the administrator from putting things right.

use std::fmt;

use super::core::Core;
use crate::{
    host::{essentials, file},
    policy::{Facts, RawPath, Reason, View},
    text::counted,
};

/// More than anyone reads.
const MAX_NAMED: usize = 10;

/// The essential files, read once so that they can be held against two policies.
pub(super) struct Essentials(Vec<(RawPath, Facts)>);

#[derive(Debug, thiserror::Error)]
pub(super) struct LockOut(Vec<(RawPath, Reason)>);

impl fmt::Display for LockOut {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let files = counted(self.0.len(), "file");
        writeln!(
            out,
            "declined, as this could lock you out: {files} needed to administer this host would be refused"
        )?;
        for (path, reason) in self.0.iter().take(MAX_NAMED) {
            writeln!(out, "  {path} ({reason})")?;
        }
        if self.0.len() > MAX_NAMED {
            writeln!(out, "  and {} more", self.0.len() - MAX_NAMED)?;
        }
        write!(
            out,
            "Nothing was changed. Enrol what is missing, or repeat the command with --force."
        )
    }
}

impl Essentials {
    pub(super) fn read(core: &Core) -> Self {
        let prober = core.prober();
        let hash = |open: &_| {
            // Most are in use, so the cache has their digests.
            let cached = prober
                .as_ref()
                .and_then(|prober| prober.authenticate(open).ok()?);
            cached.map_or_else(|| file::sha256(open), Ok)
        };
        // A file that cannot be read cannot be run either, whatever the policy says.
        let files = essentials::find().into_iter().filter_map(|path| {
            let facts = file::facts(&path, &core.filesystems.mounts, hash).ok()?;
            Some((path.into(), facts))
        });
        Self(files.collect())
    }

    /// Leaves out what is refused already, so that a damaged host can be mended step by step.
    pub(super) fn allowed_by(mut self, view: View<'_>) -> Self {
        self.0
            .retain(|(_, facts)| view.assess(facts).reason == Reason::Enrolled);
        self
    }

    pub(super) fn refused_by(&self, view: View<'_>) -> Vec<(RawPath, Reason)> {
        let reasons = self
            .0
            .iter()
            .map(|(path, facts)| (path.clone(), view.assess(facts).reason));
        reasons
            .filter(|(_, reason)| *reason != Reason::Enrolled)
            .collect()
    }

    pub(super) fn require(&self, view: View<'_>) -> Result<(), LockOut> {
        let refused = self.refused_by(view);
        if refused.is_empty() {
            Ok(())
        } else {
            Err(LockOut(refused))
        }
    }
}
