//! `binauth image`.

mod enroll;
mod enrolled;
mod revoke;

use binauth_policy::text::{Escaped, counted};
use binauth_service::control::Client;

pub(super) use self::enroll::read;
use self::{enroll::Enroll, enrolled::enrolled, revoke::Revoke};
use super::{exit::Outcome, output::Output};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Action {
    /// Let containers run what these images ship
    Enroll(Enroll),
    /// Print the enrolled images
    List,
    /// Withdraw images. Files that another enrolled image has at the same path still run
    Revoke(Revoke),
}

impl Action {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let enrolled = enrolled(&Client::connect()?)?;
        match self {
            Self::Enroll(command) => command.run(enrolled, output)?,
            Self::List => {
                for image in &enrolled {
                    let (names, files) = (image.names.join(", "), counted(image.files, "file"));
                    let name = Escaped(names.as_bytes());
                    output.item(image, format_args!("{:.12}  {name}  {files}", image.image))?;
                }
            }
            Self::Revoke(command) => return command.run(enrolled, output),
        }
        Ok(Outcome::Success)
    }
}
