//! Declines changes that would keep the administrator from putting things right.

use std::{collections::BTreeSet, fmt};

use binauth_common::{
    decision::Layer,
    profile::{Features, Profile},
    rules::Trust,
};
use binauth_host::{essentials, file, node};
use binauth_policy::{
    Circumstances, Facts, Policy, RawPath, Reason, View, config::Config, text::counted,
};

use super::{core::Core, seal};
use crate::control::protocol::Declined;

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
    fn profiles<'a>(&self, view: View<'a>) -> impl Iterator<Item = Profile> + use<'_, 'a> {
        let own = self.container.as_deref();
        let cgroups = own
            .into_iter()
            .chain(WAYS_IN.into_iter().filter(move |_| own.is_none()));
        cgroups.map(move |cgroup| view.profiles.of_cgroup(cgroup, |_| true).word)
    }

    /// The worst under the profiles that it runs in, for an administrator whom no record names.
    fn verdict(&self, view: View<'_>) -> Reason {
        let (layer, trust) = match self.container {
            Some(_) => (Layer::LOWER, Some(Trust::CACHED)),
            None => (Layer::NONE, None),
        };
        let may_refuse = self.profiles(view).filter(|profile| profile.enforces(true));
        let numbers = BTreeSet::from_iter(may_refuse.map(Profile::number));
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

    /// Leaves out what is refused already, so that a damaged host can be mended step by step, unless
    /// the `next` profiles begin to enforce that refusal.
    pub(super) fn at_stake(mut self, core: &Core, next: View<'_>) -> Self {
        let (view, host_enforces) = (core.view(), core.enforces());
        let begins = |(old, new): (Profile, Profile)| {
            new.enforces(host_enforces) && !old.enforces(host_enforces)
        };
        self.0.retain(|file| {
            file.verdict(view) == Reason::Enrolled
                || file.profiles(view).zip(file.profiles(next)).any(begins)
        });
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

/// Declines settings under which the daemon could take no further change.
pub(super) fn require_way_out(config: &Config, policy: &Policy) -> Result<(), Declined> {
    let in_pod = node::own_cgroup().map(|own| config.profiles.of_cgroup(&own, |_| true).word);
    if in_pod.is_some_and(|own| own.has(Features::BPF) && !own.has(Features::AUDIT_BPF)) {
        return Err(Declined(
            "binauth's own pod could not load its hooks; set `bpf = \"open\"` in its profile"
                .into(),
        ));
    }
    seal::require_signer(config, policy)
}
