//! How the hooks reach the daemon, on a host that may not use binauth.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::Context;
use binauth_host::systemd;
use binauth_policy::{Edit, paths};
use binauth_service::{control::Client, history::Initiator};

use crate::cli::change::{self, ChangeArgs};

/// The way out for a rescue system, where no daemon can run.
const SKIP: &str = "BINAUTH_SKIP_HOOKS";

/// The daemon, or `None` on a host that does not use binauth.
pub(super) fn daemon() -> anyhow::Result<Option<Client>> {
    if env::var_os(SKIP).is_some_and(|value| value == "1") || !rustix::process::geteuid().is_root()
    {
        return Ok(None);
    }
    match Client::connect() {
        Ok(client) => Ok(Some(client)),
        Err(error) if Path::new(paths::PINS).exists() || systemd::is_enabled() => Err(error.into()),
        Err(_) => Ok(None),
    }
}

pub(super) fn with_daemon(
    edits: impl FnOnce(&Client) -> anyhow::Result<Vec<Edit>>,
) -> anyhow::Result<()> {
    daemon()?.map_or(Ok(()), |client| apply(edits(&client)?))
}

/// A transaction that only removes may go on without the daemon: it may be removing binauth.
pub(super) fn daemon_for(archives: &[PathBuf]) -> anyhow::Result<Option<Client>> {
    match daemon() {
        Err(_) if archives.is_empty() => Ok(None),
        daemon => daemon.with_context(|| {
            format!("the new packages would be refused (in a rescue system, set {SKIP}=1 to go on)")
        }),
    }
}

pub(super) fn apply(edits: Vec<Edit>) -> anyhow::Result<()> {
    if !edits.is_empty() {
        change::apply(edits, &ChangeArgs::by(Initiator::PackageManager))?;
    }
    Ok(())
}
