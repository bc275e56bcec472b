//! `binauth bundle`.

mod content;
mod create;
mod file;
mod inspect;

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use binauth_service::control::{Client, protocol::Request};

use self::file::read;
use super::{
    change::{self, ChangeArgs},
    exit::Outcome,
    output::Output,
};

const CHUNK_LEN: usize = 1 << 20;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Action {
    /// Build and sign a bundle. Needs no daemon
    Create(Box<create::Create>),
    /// Replace this host's bundle with a newer one, all at once or not at all
    Apply {
        /// The bundle; - is standard input
        file: PathBuf,
        #[command(flatten)]
        change: ChangeArgs,
    },
    /// Print what a bundle says of itself. Needs no daemon
    Show(inspect::Show),
    /// Print what differs between two bundles, or between this host's and another
    Diff(inspect::Diff),
    /// Withdraw the bundle's records and bans, and forget its serial
    Remove(ChangeArgs),
}

impl Action {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let summary = match self {
            Self::Create(command) => return command.run(output),
            Self::Show(command) => return command.run(output),
            Self::Diff(command) => return command.run(output),
            Self::Apply { file, change } => {
                let chunks: Vec<_> = read(&file)?
                    .chunks(CHUNK_LEN)
                    .map(|chunk| BASE64_STANDARD.encode(chunk))
                    .collect();
                let request = Request::Bundle {
                    count: chunks.len(),
                    options: change,
                };
                Client::connect()?.submit(&request, &chunks)?
            }
            Self::Remove(options) => Client::connect()?.order(&Request::RemoveBundle(options))?,
        };
        change::report(&summary, output)?;
        Ok(Outcome::Success)
    }
}
