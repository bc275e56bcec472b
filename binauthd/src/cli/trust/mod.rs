//! `binauth trust`.

mod add;
mod list;
mod remove;
pub(super) mod session;

use super::{exit::Outcome, output::Output};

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
