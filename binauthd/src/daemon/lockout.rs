//! Declines changes that would keep the administrator from putting things right.

use std::{collections::BTreeSet, fmt};

use binauth_common::{decision::Layer, rules::Trust};

use super::core::Core;
use crate::{
    host::{essentials, file, node},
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

struct Essential {
    path: RawPath,
    facts: Facts,
    /// For a file of an image, the cgroup of its container.
    container: Option<String>,
}

impl Essential {
    /// The worst under the profiles that it runs in, for an administrator whom no record names.
    fn verdict(&self, view: View<'_>) -> Reason {
        let (cgroups, layer, trust) = match &self.container {
            Some(cgroup) => (vec![cgroup.as_str()], Layer::LOWER, Some(Trust::CACHED)),
            None => (WAYS_IN.into(), Layer::NONE, None),
        };
        let profiles = (cgroups.iter()).map(|cgroup| view.profiles.of_cgroup(cgroup, |_| true));
        let may_refuse = profiles.filter(|profile| profile.word.enforces(true));
        let numbers = BTreeSet::from_iter(may_refuse.map(|profile| profile.word.number()));
        let reasons = numbers.into_iter().map(|number| {
            let case = Circumstances {
                layer,
                trust,
                ..Circumstances::anyone(number)
            };
            view.assess_in(&self.facts, &case).reason
        });
        reasons.max().unwrap_or(Reason::Enrolled)
    }
}

/// The essential files, read once so that they can be held against two policies.
pub(super) struct Essentials(Vec<Essential>);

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
            Some(Essential {
                path: path.into(),
                facts,
                container: None,
            })
        });
        let of_pod = (node::own_pod().into_iter()).map(|(cgroup, facts)| Essential {
            path: facts.place.path.as_path().into(),
            facts,
            container: Some(cgroup),
        });
        Self(files.chain(of_pod).collect())
    }

    /// Leaves out what is refused already, so that a damaged host can be mended step by step.
    pub(super) fn allowed_by(mut self, view: View<'_>) -> Self {
        self.0.retain(|file| file.verdict(view) == Reason::Enrolled);
        self
    }

    pub(super) fn refused_by(&self, view: View<'_>) -> Vec<(RawPath, Reason)> {
        let reasons = self
            .0
            .iter()
            .map(|file| (file.path.clone(), file.verdict(view)));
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
