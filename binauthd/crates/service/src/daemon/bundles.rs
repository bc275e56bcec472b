//! Verifies and applies bundles. No caller's word counts here, only the signature.

use base64::prelude::{BASE64_STANDARD, Engine};
use binauth_host::{layout::Layout, os_release::distribution, sys};
use binauth_trust::{
    Store,
    bundle::{Applied, Envelope, SIGNER_NOTICE, plan},
};
use jiff::Timestamp;
use tracing::info;

use super::{Daemon, handlers, rollout::this_host};
use crate::control::protocol::{Options, Status, Summary};

/// Takes the file in pieces of base64.
pub(super) fn receive(
    daemon: &Daemon,
    pieces: Vec<String>,
    options: Options,
) -> anyhow::Result<Summary> {
    let mut file = Vec::new();
    for piece in pieces {
        BASE64_STANDARD.decode_vec(piece, &mut file)?;
    }
    let envelope = Envelope::open(&file)?;
    drop(file);
    apply(daemon, &envelope, options)
}

pub(super) fn apply(
    daemon: &Daemon,
    envelope: &Envelope,
    options: Options,
) -> anyhow::Result<Summary> {
    let host = this_host(&daemon.config.borrow().bundle);
    // Admitted twice, so that the lock is not held while the records are read.
    plan::admit(&daemon.core().policy, envelope, &host)?;
    let mut layout = Layout::default();
    let items = envelope
        .bundle()?
        .into_local_items(distribution(), |path| layout.locate(path));
    let mut name = String::new();
    let summary = handlers::commit(daemon, options, |core| {
        let new = plan::admit(&core.policy, envelope, &host)?;
        name = format!(
            "bundle {} of {}",
            new.manifest.serial,
            new.signer.escape_debug()
        );
        plan::replace(&core.policy, new, &items)
    });
    drop(items);
    sys::release_free_memory();
    summary.inspect(|summary| {
        if summary.changed && !summary.dry_run {
            info!("applied {name}");
        }
    })
}

pub(super) fn add_status(daemon: &Daemon, status: &mut Status) {
    let now = Timestamp::now();
    let core = daemon.core();
    match Applied::of(&core.policy) {
        Ok(applied) => status.bundle = applied.map(|applied| applied.status(&core.policy, now)),
        Err(error) => status.warnings.push(format!("{error:#}")),
    }
    let trust = Store::of(&core.policy).ok();
    drop(core);
    status.signers_expire = trust.and_then(|trust| trust.bundle_signers_expiry());
    if let Some(at) = (status.signers_expire).filter(|at| at.duration_since(now) < SIGNER_NOTICE) {
        status.warnings.push(format!(
            "after {at:.0} no certificate that is trusted for bundles is valid; change the signer first"
        ));
    }
    if let Some(bundle) = &status.bundle
        && let Some(at) = bundle.expires.filter(|&at| at <= now)
    {
        let serial = bundle.serial;
        (status.warnings).push(format!(
            "bundle {serial} expired at {at:.0}, and stays in force"
        ));
    }
    status.poll = daemon.poller.status();
    if let Some(poll) = status.poll.as_ref().filter(|poll| poll.state.is_fault()) {
        status.warnings.extend(poll.detail.clone());
    }
}
