//! Hands changes to the enforcer, and does on the caller's thread what need not hold that up.

use binauth_host::{
    config, logins, os_release::distribution, path_resolver::PathResolver, sys::release_free_memory,
};
use binauth_policy::paths;
use binauth_trust::{
    bundle::{Envelope, plan::admit},
    signature::ImageSigner,
};
use tracing::{error, info};

use super::{context::Daemon, rollout::this_host};
use crate::{
    control::protocol::{Options, Summary},
    enforcer::{Action, Change},
    history::{Actor, Affected, Step},
};

/// Work on more items than this leaves enough freed memory to be worth returning.
const LARGE: usize = 1000;

pub(super) fn submit(daemon: &Daemon, change: Change) -> anyhow::Result<Summary> {
    let named = if change.options.json {
        usize::MAX
    } else {
        Summary::BRIEF
    };
    // So that the measurement list has what ran under the old policy before it names the new.
    daemon.events.flush_measurements();
    let outcome = daemon.enforcer.change(change)?;
    let (mut summary, delta) = (outcome.summary, outcome.delta);
    summary.files = Step::all_of(&delta)
        .filter_map(Affected::of)
        .take(named)
        .collect();
    if !summary.dry_run {
        daemon.installs.follow_settings(&daemon.enforcer.state());
        daemon.containers.keep_up(&daemon.enforcer, &daemon.events);
        daemon.hasher.after_enrolment(&delta);
    }
    if delta.added.len() + delta.removed.len() > LARGE {
        drop(delta);
        release_free_memory();
    }
    Ok(summary)
}

pub(super) fn reload(daemon: &Daemon, options: Options, actor: Actor) -> anyhow::Result<Summary> {
    let attempt = || {
        let config = config::load(paths::CONFIG_DIR.as_ref())?;
        config
            .signed_images
            .iter()
            .try_for_each(|rule| ImageSigner::of(rule).map(drop))?;
        daemon.containers.make_sweep_due();
        logins::look_up(&config.profiles, true);
        submit(
            daemon,
            Change::new(Action::Reload(config.into()), options, actor),
        )
    };
    let summary =
        attempt().inspect_err(|fault| error!("keeping the old configuration: {fault:#}"))?;
    if !summary.dry_run {
        daemon.reloads.send_replace(());
        info!("reloaded the configuration");
    }
    Ok(summary)
}

/// No caller's word counts here, only the signature.
pub(super) fn apply_bundle(
    daemon: &Daemon,
    envelope: Envelope,
    options: Options,
    actor: Actor,
) -> anyhow::Result<Summary> {
    let host = this_host(&daemon.enforcer.state().config.bundle);
    // The enforcer checks again. This keeps the records of a forged bundle from being parsed.
    let admitted = admit(&daemon.enforcer.policy(), &envelope, &host)?;
    let mut resolver = PathResolver::default();
    let items = envelope
        .bundle()?
        .into_local_items(distribution(), |path| resolver.locate(path));
    drop(resolver);
    let applied = submit(
        daemon,
        Change::new(
            Action::ApplyBundle {
                envelope,
                items,
                host,
            },
            options,
            actor,
        ),
    );
    release_free_memory();
    let summary = applied?;
    if summary.changed && !summary.dry_run {
        info!(
            "applied bundle {} of {}",
            admitted.manifest.serial,
            admitted.signer.escape_debug()
        );
    }
    Ok(summary)
}
