//! The state of the host, as measured now.

use binauth_host::{
    boot::{self, BootSwitch},
    sync::lock,
};
use binauth_kernel::{Canary, KernelError, Statistics, installed_kernel};
use binauth_policy::{
    Mode, Policy, Profile, RawPath,
    text::{counted, some_of},
};
use binauth_trust::{
    TrustStore,
    bundle::{Applied, SIGNER_NOTICE},
};
use jiff::Timestamp;

use super::context::Daemon;
use crate::{
    control::protocol::{CacheStatus, ProfileStatus, Status},
    enforcer::{Now, State},
};

pub(super) fn mode_name(state: &State) -> String {
    match state.environment.switch {
        Some(BootSwitch::Off) => "off".into(),
        _ => Mode::enforce_if(state.enforces(Now::read())).to_string(),
    }
}

/// [`status`] for root, after a search for faults that nothing has run into yet.
pub(super) fn thorough_status(daemon: &Daemon) -> Status {
    daemon.hasher.modified.search(&daemon.enforcer);
    let mut status = without_modified_files(daemon);
    let modified = daemon.hasher.modified.list(&daemon.enforcer);
    status.warnings.extend(
        modified_warning(&modified).map(|warning| format!("{warning}: {}", some_of(&modified))),
    );
    status
}

pub(super) fn status(daemon: &Daemon) -> Status {
    let mut status = without_modified_files(daemon);
    let modified = daemon.hasher.modified.list(&daemon.enforcer);
    status.warnings.extend(modified_warning(&modified));
    status
}

fn modified_warning(modified: &[RawPath]) -> Option<String> {
    let files = counted(modified.len(), "enrolled file");
    (!modified.is_empty()).then(|| format!("{files} changed since enrolment"))
}

fn without_modified_files(daemon: &Daemon) -> Status {
    daemon.enforcer.fresh_state();
    let canary = daemon.enforcer.canary();
    let cache = daemon.enforcer.prober.statistics().map(cache_status);
    let policy = daemon.enforcer.policy();
    let (state, now) = (daemon.enforcer.state(), Now::read());
    let revert = if state.has_mode_ended(now) {
        None
    } else {
        state.mode.revert
    };
    let profile_status = |profile: &Profile| ProfileStatus {
        name: profile.name.clone(),
        mode: Mode::enforce_if(state.profile_enforces(profile, now)),
        protections: profile.protections.clone(),
    };
    let mut status = Status {
        mode: mode_name(&state),
        enforcing: canary == Canary::Refused,
        hooks_live: canary != Canary::Unnoticed,
        reverts_at: revert.map(|revert| revert.at),
        reverts_to: revert.map(|revert| revert.to),
        boot_switch: state.environment.switch.map(|switch| switch.to_string()),
        boot_held: state.lacks_hooks() && state.enforces(now) && boot::is_held(),
        fallback: state.storage.fallback.is_some(),
        serial: policy.serial,
        records: policy.record_count(),
        temporary: state.temporary.count,
        temporary_until: state.temporary.next.map(|(time, _)| time),
        bundle: None,
        poll: daemon.last_poll.status(),
        signers_expire: None,
        measurements: daemon.measurer.status(),
        kernel_watch: None,
        kernel_findings: 0,
        kernel_locked: false,
        cache: cache.unwrap_or_default(),
        tpm_key: state.storage.is_key_sealed,
        profiles: state.config.profiles.iter().map(profile_status).collect(),
        sealed: state.is_sealed(now),
        unsealed_until: now.wall_time_of(state.seal_lifted_until),
        hook_groups: state.groups().into(),
        limits: state
            .hooks
            .iter()
            .flat_map(|hooks| hooks.limits.clone())
            .collect(),
        warnings: Vec::new(),
        version: env!("CARGO_PKG_VERSION").into(),
    };
    add_faults(&mut status, &state);
    daemon.kernel_watch.describe(&mut status);
    add_bundle(&mut status, &policy, now.wall);
    drop(policy);
    let failed_poll = status.poll.as_ref().filter(|poll| poll.state.is_fault());
    status
        .warnings
        .extend(failed_poll.and_then(|poll| poll.detail.clone()));
    status.warnings.extend(lock(&daemon.metrics_fault).clone());
    status.warnings.extend(daemon.measurer.warnings());
    status.warnings.extend(installed_kernel::warnings());
    status
}

fn cache_status(
    Statistics {
        counters,
        usage,
        cache_capacity,
    }: Statistics,
) -> CacheStatus {
    CacheStatus {
        hits: counters.tag_hits.iter().sum::<u64>() + counters.digest_hits,
        misses: counters.misses,
        entries: usage.root + usage.users,
        capacity: cache_capacity,
    }
}

/// The gravest first, since a held boot quotes the first warning as its cause.
fn add_faults(status: &mut Status, state: &State) {
    let warnings = &mut status.warnings;
    if state.hooks.is_some() && !status.hooks_live {
        warnings.push(KernelError::Inert.to_string());
    }
    warnings.extend(state.kernel_fault.clone());
    if status.boot_held {
        warnings.push(boot::HELD.into());
    }
    warnings.extend(
        state
            .groups()
            .iter()
            .filter_map(|group| group.fault.clone()),
    );
    warnings.extend(state.config_fault.clone());
    warnings.extend(state.storage.warnings.clone());
    let profiles = &state.filesystems.profiles;
    let unknown = profiles
        .logins()
        .filter(|login| !profiles.accounts.numbers.contains_key(login));
    warnings.extend(
        unknown.map(|login| format!("`logins` names {login}, which this host does not know")),
    );
}

fn add_bundle(status: &mut Status, policy: &Policy, now: Timestamp) {
    match Applied::of(policy) {
        Ok(applied) => status.bundle = applied.map(|applied| applied.status(policy, now)),
        Err(error) => status.warnings.push(format!("{error:#}")),
    }
    status.signers_expire = TrustStore::of(policy)
        .ok()
        .and_then(|trust| trust.bundle_signers_expiry());
    if let Some(at) = status.signers_expire
        && at.duration_since(now) < SIGNER_NOTICE
    {
        status.warnings.push(format!(
            "after {at:.0} no certificate that is trusted for bundles is valid; change the signer first"
        ));
    }
    if let Some(bundle) = &status.bundle
        && let Some(at) = bundle.expires.filter(|&at| at <= now)
    {
        status.warnings.push(format!(
            "bundle {} expired at {at:.0}, and stays in force",
            bundle.serial
        ));
    }
}
