//! One change to the trust store, from reading it to storing it.

use std::{fs::File, os::unix::fs::OpenOptionsExt, path::Path};

use anyhow::Context;
use binauth_host::config;
use binauth_policy::{paths, text::counted};
use binauth_service::control::Client;
use binauth_sources::signed::Session;

use crate::cli::{
    change::{self, ChangeArgs},
    exit::Outcome,
    output::{Output, warn},
    revoke::still_running,
};

/// Stores the session's trust store, and in the same step withdraws what it does not support.
pub(super) fn commit(
    mut session: Session,
    options: ChangeArgs,
    output: Output,
) -> anyhow::Result<Outcome> {
    let withdrawn = session.withdraw_unsupported();
    let summary = change::apply(session.edits()?, options)?;
    drop(session);
    for (record, fault) in &withdrawn {
        output.prose(format_args!("{}: {fault}", record.path))?;
    }
    if !withdrawn.is_empty() && !options.dry_run {
        let records = Vec::from_iter(withdrawn.into_iter().map(|(record, _)| record));
        for (pid, path) in still_running(&records, &[])? {
            warn(format_args!("process {pid} still runs {path}"));
        }
    }
    let records = counted(summary.removed, "record");
    let action = format!("change the trust store and withdraw {records}");
    let done = format!(
        "Changed the trust store and withdrew {records}. The policy is at serial {}.",
        summary.serial
    );
    change::report_as(&summary, &action, &done, output)?;
    Ok(Outcome::Success)
}

pub(crate) fn open(client: &Client) -> anyhow::Result<Session> {
    let path = Path::new(paths::RUN_DIR).join("trust.lock");
    let lock = (File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(path))
    .and_then(|file| file.lock().map(|()| file))
    .context("cannot lock the trust store, which only root may change")?;
    Session::new(client.items()?, config::in_force()?.signatures.expiry, lock)
}
