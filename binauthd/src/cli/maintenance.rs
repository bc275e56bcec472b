//! `binauth undo`, `rekey` and `reload`, which the daemon carries out alone.

use super::{
    change::{self, ChangeArgs},
    exit::Outcome,
    output::Output,
};
use crate::control::{Client, protocol::Request};

pub(crate) fn undo(options: ChangeArgs, output: Output) -> anyhow::Result<Outcome> {
    change::report(&Client::connect()?.ask(&Request::Undo(options))?, output)?;
    Ok(Outcome::Success)
}

pub(crate) fn rekey(options: ChangeArgs, output: Output) -> anyhow::Result<Outcome> {
    let summary = Client::connect()?.ask(&Request::Rekey(options))?;
    change::report_as(
        &summary,
        "replace the host key",
        "The store has a new host key.",
        output,
    )?;
    Ok(Outcome::Success)
}

pub(crate) fn reload(options: ChangeArgs, output: Output) -> anyhow::Result<Outcome> {
    let summary = Client::connect()?.ask(&Request::Reload(options))?;
    change::report_as(
        &summary,
        "apply the new configuration",
        "The new configuration is in effect.",
        output,
    )?;
    Ok(Outcome::Success)
}
