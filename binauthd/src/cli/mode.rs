//! `binauth mode`.

use serde_json::json;

use super::{
    change::{self, ChangeArgs},
    exit::Outcome,
    output::{Output, warn},
    time,
};
use crate::{
    control::{Client, protocol::Request},
    policy::Mode,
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
        let client = Client::connect()?;
        let Some(mode) = self.mode else {
            let mode = client.status()?.mode;
            output.item(&json!({ "mode": mode }), &mode)?;
            return Ok(Outcome::Success);
        };
        let summary = client.ask(&Request::Mode {
            mode,
            seconds: self.seconds,
            options: self.change,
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
}
