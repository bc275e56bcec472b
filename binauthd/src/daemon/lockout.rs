//! Declines changes that would keep the administrator from putting things right.

use std::fmt;

use super::core::Core;
use crate::{
    host::{essentials, file},
    policy::{Circumstances, Facts, RawPath, Reason, View},
    text::counted,
};

/// More than anyone reads.
const MAX_NAMED: usize = 10;

/// Where the administrator's ways in run.
const WAYS_IN: [&str; 7] = [
    "/init.scope",
    "/system.slice/binauthd.service",
    "/system.slice/ssh.service",
    "/system.slice/sshd.service",
    "/system.slice/system-getty.slice/getty@tty1.service",
    "/system.slice/system-serial\\x2dgetty.slice/serial-getty@ttyS0.service",
    "/user.slice/user-0.slice/session-1.scope",
];

/// The worst verdict under the profiles of those, for an administrator whom no record names.
fn verdict(view: View<'_>, facts: &Facts) -> Reason {
    let profiles = WAYS_IN.map(|cgroup| view.profiles.of_cgroup(cgroup, |_| true));
    let may_refuse = profiles
        .iter()
        .filter(|profile| profile.word.enforces(true));
    let numbers =
        std::collections::BTreeSet::from_iter(may_refuse.map(|profile| profile.word.number()));
    let reasons = numbers
        .into_iter()
        .map(|number| view.assess_in(facts, &Circumstances::anyone(number)).reason);
    reasons.max().unwrap_or(Reason::Enrolled)
}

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
            .retain(|(_, facts)| verdict(view, facts) == Reason::Enrolled);
        self
    }

    pub(super) fn refused_by(&self, view: View<'_>) -> Vec<(RawPath, Reason)> {
        let reasons = self
            .0
            .iter()
            .map(|(path, facts)| (path.clone(), verdict(view, facts)));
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
