//! One change to the trust store, from reading it to storing it.

use std::io;

use binauth_host::config;
use binauth_policy::text::counted;
use binauth_service::control::{Client, ClientError, protocol::Summary};
use binauth_sources::signed::Session;
use binauth_trust::TrustStore;

use crate::cli::{
    change::{self, ChangeArgs},
    exit::Outcome,
    output::{Output, warn},
    revoke::still_running,
};

/// An attempt fails only when another change succeeds, so this many commands can run at once.
const MAX_ATTEMPTS: usize = 100;

/// Edits the trust store, and in the same step withdraws what it no longer supports. `edit` gives
/// a result for `report` to print.
pub(super) fn commit<T>(
    options: &ChangeArgs,
    output: Output,
    edit: impl Fn(&mut TrustStore) -> anyhow::Result<T>,
    report: impl FnOnce(T) -> io::Result<()>,
) -> anyhow::Result<Outcome> {
    let (summary, (edited, withdrawn)) = change(options, |session| {
        Ok((edit(&mut session.store)?, session.withdraw_unsupported()))
    })?;
    report(edited)?;
    for (record, fault) in &withdrawn {
        output.prose(format_args!("{}: {fault}", record.path))?;
    }
    if !withdrawn.is_empty() && !options.dry_run {
        let records: Vec<_> = withdrawn.into_iter().map(|(record, _)| record).collect();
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

/// Has `edit` work on the present trust store, and stores the result. If another change gets in
/// between, all of that is repeated.
pub(crate) fn change<T>(
    options: &ChangeArgs,
    mut edit: impl FnMut(&mut Session) -> anyhow::Result<T>,
) -> anyhow::Result<(Summary, T)> {
    let client = Client::connect()?;
    for _ in 0..MAX_ATTEMPTS {
        // Asked first, so that it is never later than the policy.
        let serial = client.status()?.serial;
        let mut session = open(&client)?;
        let result = edit(&mut session)?;
        match change::apply_to_serial(session.edits()?, serial, options) {
            Err(error) if matches!(error.downcast_ref(), Some(ClientError::Outdated)) => {}
            applied => return Ok((applied?, result)),
        }
    }
    Err(ClientError::Outdated.into())
}

pub(crate) fn open(client: &Client) -> anyhow::Result<Session> {
    Session::new(&client.policy()?, config::in_force()?.signatures.expiry)
}
