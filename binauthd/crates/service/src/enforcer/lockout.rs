//! Declines changes that would keep the administrator from putting things right.

use std::collections::BTreeMap;

use binauth_common::{
    container::{Admission, Binding},
    decision::Layer,
    profile::{Features, Profile},
    rules::Trust,
};
use binauth_host::node::OwnContainer;
use binauth_policy::{
    Circumstances, FileFacts, Preview, RawPath, Reason, View, config::Config, image,
};
use binauth_trust::bundle_signers;

use super::{Environment, Refusal, refusal::LockOut, seal};

/// The cgroups through which an administrator logs in and reaches the daemon.
const LOGIN_CGROUPS: [&str; 7] = [
    "/init.scope",
    "/system.slice/binauthd.service",
    "/system.slice/ssh.service",
    "/system.slice/sshd.service",
    "/system.slice/system-getty.slice/getty@tty1.service",
    "/system.slice/system-serial\\x2dgetty.slice/serial-getty@ttyS0.service",
    "/user.slice/user-0.slice/session-1.scope",
];

/// A file that the administrator needs in order to log in and put things right.
pub(super) struct Essential {
    pub(super) path: RawPath,
    pub(super) facts: FileFacts,
    /// For a file of an image, its container.
    pub(super) container: Option<OwnContainer>,
}

impl Essential {
    fn profiles<'a>(&self, view: View<'a>) -> impl Iterator<Item = Profile> + use<'_, 'a> {
        let cgroups = match &self.container {
            Some(own) => vec![own.cgroup.as_str()],
            None => LOGIN_CGROUPS.into(),
        };
        cgroups
            .into_iter()
            .map(move |cgroup| view.profiles.of_cgroup(cgroup, |_| true).word)
    }

    /// The worst under the profiles that it runs in, for an administrator whom no record names.
    fn verdict(&self, view: View<'_>) -> Reason {
        let (layer, trust) = match self.container {
            Some(_) => (Layer::LOWER, Some(Trust::CACHED)),
            None => (Layer::NONE, None),
        };
        let may_refuse = self.profiles(view).filter(|profile| profile.enforces(true));
        let profiles: BTreeMap<_, _> = may_refuse.map(|it| (it.number(), it)).collect();
        let image = self.container.as_ref().and_then(|own| own.image);
        let reasons = profiles.into_iter().map(|(number, profile)| {
            // A namespace's drift mode does not count: the pod starts while there is no daemon.
            let binding = image
                .filter(|_| !profile.has(Features::ANY_IMAGE))
                .map(|id| Binding {
                    image: id.words(),
                    key: image::key(id),
                    device: 0,
                    admission: Admission::IF_ENROLLED,
                });
            let case = Circumstances {
                layer,
                trust,
                binding,
                ignores_temporary: true,
                ..Circumstances::anyone(number)
            };
            view.assess_in(&self.facts, &case).reason
        });
        reasons.max().unwrap_or(Reason::Enrolled)
    }
}

/// The essential files, read once so that they can be held against two policies.
pub(crate) struct Essentials(pub(super) Vec<Essential>);

impl Essentials {
    /// Leaves out what is refused already, so that a damaged host can be mended step by step, unless
    /// the `next` profiles begin to enforce that refusal.
    pub(super) fn at_stake(mut self, view: View<'_>, next: View<'_>, host_enforces: bool) -> Self {
        let begins = |(old, new): (Profile, Profile)| {
            new.enforces(host_enforces) && !old.enforces(host_enforces)
        };
        self.0.retain(|file| {
            file.verdict(view) == Reason::Enrolled
                || file.profiles(view).zip(file.profiles(next)).any(begins)
        });
        self
    }

    pub(crate) fn refused_by(&self, view: View<'_>) -> Vec<(RawPath, Reason)> {
        let reasons = self
            .0
            .iter()
            .map(|file| (file.path.clone(), file.verdict(view)));
        reasons
            .filter(|(_, reason)| *reason != Reason::Enrolled)
            .collect()
    }

    pub(super) fn require(&self, view: View<'_>) -> Result<(), Refusal> {
        let refused = self.refused_by(view);
        if refused.is_empty() {
            Ok(())
        } else {
            Err(Refusal::LockOut(LockOut(refused)))
        }
    }
}

/// Declines settings under which the daemon could take no further change.
pub(crate) fn require_way_out(
    config: &Config,
    policy: Preview<'_>,
    environment: &Environment,
) -> Result<(), Refusal> {
    if let Some(cgroup) = &environment.pod_cgroup {
        let own = config.profiles.of_cgroup(cgroup, |_| true).word;
        if own.has(Features::BPF) && !own.has(Features::AUDIT_BPF) {
            return Err(Refusal::PodCannotLoadHooks);
        }
    }
    if !seal::is_configured(config) {
        Ok(())
    } else if !bundle_signers::has_signer(policy) {
        Err(Refusal::SealNeeds(
            "a key that can unseal: run `binauth trust add --for bundles CERT` first",
        ))
    } else if !environment.is_at_packaged_path {
        Err(Refusal::SealNeeds(
            "binauthd to be installed as /usr/sbin/binauthd",
        ))
    } else {
        Ok(())
    }
}
