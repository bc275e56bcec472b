//! `binauth trust`.

mod add;
mod list;
mod remove;

use super::{
    change::{self, ChangeArgs},
    exit::Outcome,
    output::{Output, warn},
    revoke::still_running,
};
use crate::{text::counted, trust::Session};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Action {
    /// Trust an authority or a signer, or add a CRL and withdraw what it revokes
    Add(add::Add),
    /// Print the trusted certificates, the CRLs and the version floors
    List,
    /// Stop trusting a certificate and withdraw what rested on it, or drop a CRL or a floor
    Remove(remove::Remove),
}

impl Action {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        match self {
            Self::Add(command) => command.run(output),
            Self::List => list::run(output),
            Self::Remove(command) => command.run(output),
        }
    }
}

/// Stores the session's trust store, and in the same step withdraws what it does not support.
fn commit(mut session: Session, options: ChangeArgs, output: Output) -> anyhow::Result<Outcome> {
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
