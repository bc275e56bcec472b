//! `binauth image`.

mod enroll;
mod enrolled;
mod prune;
mod revoke;

use binauth_service::control::Client;

pub(super) use self::enroll::{RegistryArgs, read};
use self::{enroll::Enroll, enrolled::enrolled, prune::Prune, revoke::Revoke};
use super::{exit::Outcome, output::Output};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Action {
    /// Let containers run what these images ship
    Enroll(Enroll),
    /// Print the enrolled images
    List,
    /// Withdraw images
    Revoke(Revoke),
    /// Withdraw the images that no runtime has any more
    Prune(Prune),
}

impl Action {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let enrolled = enrolled(&Client::connect()?)?;
        match self {
            Self::Enroll(command) => command.run(enrolled, output)?,
            Self::List => enrolled
                .iter()
                .try_for_each(|image| output.item(image, image))?,
            Self::Prune(command) => command.run(enrolled, output)?,
            Self::Revoke(command) => return command.run(enrolled, output),
        }
        Ok(Outcome::Success)
    }
}
