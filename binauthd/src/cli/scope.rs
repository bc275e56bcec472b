//! The options that say whom a record is for.

use std::sync::Arc;

use binauth_host::{accounts, config};
use binauth_policy::{Name, Scope};

use super::{exit::Stop, output::warn};

#[derive(Debug, Default, clap::Args)]
pub(crate) struct ScopeArgs {
    /// Only for this user, by name or number; may be repeated
    #[arg(long = "user", value_name = "USER")]
    users: Vec<String>,
    /// Only for the members of this group; may be repeated
    #[arg(long = "group", value_name = "GROUP")]
    groups: Vec<String>,
    /// Only under this profile; may be repeated
    #[arg(long = "profile", value_name = "NAME")]
    profiles: Vec<Name>,
    /// Admit it to the profiles that demand this role; may be repeated
    #[arg(long = "role", value_name = "ROLE")]
    roles: Vec<String>,
    /// Let the program make code of its own where memory = "no-new-code"
    #[arg(long)]
    jit: bool,
    /// Refuse to open the file for reading once its content differs
    #[arg(long, conflicts_with_all = ["any_location", "users", "groups", "profiles"])]
    pin: bool,
}

impl ScopeArgs {
    pub(super) fn resolve(&self) -> anyhow::Result<Arc<Scope>> {
        let numbers = |names: &[String], look_up: fn(&str) -> anyhow::Result<u32>| {
            let found = names.iter().map(|name| look_up(name));
            found
                .collect::<anyhow::Result<_>>()
                .map_err(|error| Stop::Usage(format!("{error:#}")))
        };
        warn_of_unknown(&self.profiles);
        Ok(Arc::new(Scope {
            users: numbers(&self.users, accounts::user)?,
            groups: numbers(&self.groups, accounts::group)?,
            profiles: self.profiles.iter().cloned().collect(),
            roles: self.roles.iter().cloned().collect(),
            jit: self.jit,
            pin: self.pin,
            until: None,
        }))
    }
}

/// For an option that takes a user's name or number.
pub(super) fn user(name: &str) -> Result<u32, String> {
    accounts::user(name).map_err(|error| format!("{error:#}"))
}

/// Warns of profiles that do not exist. That is no error, since they may be configured next.
pub(super) fn warn_of_unknown(profiles: &[Name]) {
    for name in profiles {
        if let Ok(Err(unknown)) =
            config::in_force().map(|config| config.profiles.named(name).map(drop))
        {
            warn(format_args!("warning: {unknown}"));
        }
    }
}
