//! `binauth request`.

use std::{os::fd::AsRawFd, path::PathBuf};

use anyhow::Context;
use binauth_host::inspect;
use binauth_policy::RawPath;
use binauth_service::control::{
    Client,
    protocol::{self, AccessRequest},
};

use super::{exit::Outcome, output::Output};

#[derive(Debug, clap::Args)]
pub(crate) struct Request {
    /// The file, which must stay as it is now
    path: PathBuf,
    /// Say why you need it
    #[arg(long, value_name = "TEXT", value_parser = protocol::comment, allow_hyphen_values = true)]
    comment: String,
}

impl Request {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let file = inspect::open_regular(&self.path)
            .with_context(|| format!("cannot read {}", RawPath::from(self.path)))?;
        let request: AccessRequest = Client::connect()?.ask(&protocol::Request::RequestAccess {
            descriptor: file.as_raw_fd(),
            comment: self.comment,
        })?;
        let text = format!(
            "Asked the administrator to allow {}. It is refused until they do.",
            request.path
        );
        output.item(&request, text)?;
        Ok(Outcome::Success)
    }
}
