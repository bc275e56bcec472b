//! `binauth mode`.

use anyhow::bail;
use binauth_host::boot;
use binauth_policy::Mode;
use binauth_service::{
    control::{
        Client, ClientError,
        protocol::{Request, Summary},
    },
    daemon,
};
use serde_json::json;

use super::{
    change::{self, ChangeArgs},
    exit::{Outcome, Stop},
    output::{Output, warn},
    time,
};

#[derive(Debug, clap::Args)]
pub(crate) struct SetMode {
    /// The mode to keep, across reboots too; without it, prints the current mode
    #[arg(ignore_case = true)]
    mode: Option<Mode>,
    /// Revert after this long, such as 10m, unless repeated without it
    #[arg(long = "for", value_name = "DURATION", requires = "mode", value_parser = time::seconds)]
    seconds: Option<u32>,
    #[command(flatten)]
    change: ChangeArgs,
}

impl SetMode {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let client = match Client::connect() {
            Err(ClientError::NotRunning) if boot::is_held() && self.mode == Some(Mode::Audit) => {
                return self.release_boot(output);
            }
            client => client?,
        };
        let Some(mode) = self.mode else {
            let mode = client.status()?.mode;
            output.item(&json!({ "mode": mode }), &mode)?;
            return Ok(Outcome::Success);
        };
        let summary = client.order(&Request::Mode {
            mode,
            seconds: self.seconds,
            options: self.change.clone(),
        })?;
        let status = client.status()?;
        let done = match status.reverts_at.zip(status.reverts_to) {
            Some((at, to)) => format!(
                "The mode is {mode} until {at:.0}, and then {to}. To keep it: binauth mode {mode}"
            ),
            None => format!("The mode is {mode}."),
        };
        change::report_as(&summary, &format!("set the mode to {mode}"), &done, output)?;
        let falls_short = mode == Mode::Enforce && !self.change.dry_run && !status.enforcing;
        match status.boot_switch {
            Some(switch) if falls_short => warn(format_args!(
                "not enforcing until a boot without binauth={switch}"
            )),
            None if falls_short => warn("not enforcing; `binauth doctor` says why"),
            _ => {}
        }
        Ok(Outcome::success_if(!falls_short))
    }

    /// Audit mode is the way out of a held boot, so it must not need the daemon.
    fn release_boot(self, output: Output) -> anyhow::Result<Outcome> {
        if self.seconds.is_some() {
            bail!(Stop::Declined(
                "binauthd is not running, so nothing could end a pause; leave out --for".into()
            ));
        }
        if !self.change.dry_run {
            daemon::detach(self.change.comment)?
                .into_iter()
                .for_each(warn);
        }
        let summary = Summary {
            changed: true,
            dry_run: self.change.dry_run,
            ..Summary::default()
        };
        let done = "The mode is audit, and the boot goes on.";
        change::report_as(&summary, "set the mode to audit", done, output)?;
        Ok(Outcome::Success)
    }
}
