//! `binauth run`.

use std::{
    ffi::OsString,
    os::unix::{ffi::OsStrExt, process::CommandExt},
    process::Command,
};

use binauth_policy::{Name, text::shell_word};
use binauth_service::control::{Client, protocol::Request};

use super::exit::{Outcome, Stop};

#[derive(Debug, clap::Args)]
pub(crate) struct Run {
    /// A profile that names you or one of your groups
    #[arg(long, value_name = "NAME")]
    profile: Name,
    program: OsString,
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl Run {
    /// Becomes the command, so its exit code is ours.
    pub(crate) fn run(self) -> anyhow::Result<Outcome> {
        Client::connect()?.list::<()>(&Request::Join(self.profile.clone()))?;
        let error = Command::new(&self.program).args(self.arguments).exec();
        let program = shell_word(self.program.as_bytes());
        if error.raw_os_error() == Some(libc::EPERM) {
            let explain = format!("binauth explain --profile {} {program}", self.profile);
            return Err(
                Stop::Declined(format!("{program} was refused; `{explain}` says why")).into(),
            );
        }
        anyhow::bail!("cannot run {program}: {error}")
    }
}
