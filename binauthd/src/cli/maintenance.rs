//! `binauth undo`, `rekey` and `reload`, which the daemon carries out.

use binauth_host::{
    config,
    units::{self, Unbound},
};
use binauth_policy::paths;
use binauth_service::control::{Client, protocol::Request};

use super::{
    change::{self, ChangeArgs},
    exit::{Outcome, Stop},
    output::{Output, warn},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Undo {
    /// From `binauth history`. By default, the last change of records, bans or signers that a person made
    serial: Option<u64>,
    #[command(flatten)]
    options: ChangeArgs,
}

pub(crate) fn undo(Undo { serial, options }: Undo, output: Output) -> anyhow::Result<Outcome> {
    change::report(
        &Client::connect()?.order(&Request::Undo { serial, options })?,
        output,
    )?;
    Ok(Outcome::Success)
}

#[derive(Debug, clap::Args)]
pub(crate) struct Rekey {
    /// Do not seal the key to the TPM, so that the disk can be cloned or moved
    #[arg(long)]
    no_tpm: bool,
    #[command(flatten)]
    change: ChangeArgs,
}

pub(crate) fn rekey(options: Rekey, output: Output) -> anyhow::Result<Outcome> {
    let summary = Client::connect()?.order(&if options.no_tpm {
        Request::RekeyWithoutTpm(options.change)
    } else {
        Request::Rekey(options.change)
    })?;
    change::report_as(
        &summary,
        "replace the host key",
        "The store has a new host key.",
        output,
    )?;
    Ok(Outcome::Success)
}

pub(crate) fn reload(options: ChangeArgs, output: Output) -> anyhow::Result<Outcome> {
    let client = Client::connect()?;
    // The daemon names any other fault in the files.
    if let Ok(config) = config::load(paths::CONFIG_DIR.as_ref()) {
        config.profiles.check_names().map_err(Stop::Declined)?;
        // Such a unit may be installed later. `doctor` says if systemd cannot be asked.
        for Unbound { detail, fix } in units::unbound(&config.profiles).unwrap_or_default() {
            warn(format_args!("warning: {detail}; {fix}"));
        }
    }
    let summary = client.order(&Request::Reload(options))?;
    change::report_as(
        &summary,
        "apply the new configuration",
        "The new configuration is in effect.",
        output,
    )?;
    let groups = client.status()?.hook_groups;
    let faults: Vec<_> = groups.into_iter().filter_map(|group| group.fault).collect();
    faults.iter().for_each(warn);
    Ok(Outcome::success_if(faults.is_empty()))
}
