//! `binauth identify`.

use std::os::fd::AsRawFd;

use binauth_host::peer::Process;
use binauth_service::control::{
    Client,
    protocol::{Identity, Request},
};

use super::{exit::Outcome, output::Output};

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Identify {
    /// The process
    pid: Option<i32>,
    /// An inherited descriptor: a connected Unix socket, whose peer is meant, or a pidfd
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(i32).range(0..))]
    fd: Option<i32>,
}

impl Identify {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let process = self.pid.map(Process::open).transpose()?;
        let pidfd = process.as_ref().map(|process| process.pidfd.as_raw_fd());
        let descriptor = pidfd.or(self.fd).unwrap_or_default();
        // The descriptor must be open now, or our own connection to the daemon could take its
        // number.
        std::fs::symlink_metadata(format!("/proc/self/fd/{descriptor}"))
            .map_err(|_| anyhow::anyhow!("descriptor {descriptor} is not open"))?;
        let identity: Identity = Client::connect()?.ask(&Request::Identify { descriptor })?;
        let id = identity.id.as_deref().unwrap_or("not enrolled");
        output.item(
            &identity,
            format_args!(
                "{}  {id}  {}  {}",
                identity.pid, identity.sha256, identity.path
            ),
        )?;
        Ok(Outcome::success_if(identity.id.is_some()))
    }
}
