//! `binauth learn`.

use std::{fs, io::Write, os::unix::fs::PermissionsExt, path::Path, sync::Arc};

use anyhow::{Context, bail};
use binauth_host::{config, files};
use binauth_policy::{
    Edit, Name, RawPath, Record, Scope, State, UnitPattern, paths, text::counted,
};
use binauth_service::control::{
    Client,
    protocol::{Request, Summary},
};
use binauth_trust::bundle;
use serde::Serialize;

use super::{
    change::{self, ChangeArgs},
    exit::{Outcome, Stop},
    output::{Output, warn},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Learn {
    /// A service that has been started, used, reloaded and stopped at least once
    #[arg(value_parser = |name: &str| UnitPattern::try_from(name.to_owned()))]
    unit: UnitPattern,
    /// The name of the profile and of its role. By default, the service's
    #[arg(long)]
    name: Option<Name>,
    /// Only report what the profile would refuse
    #[arg(long)]
    audit: bool,
    #[command(flatten)]
    change: ChangeArgs,
}

#[derive(Serialize)]
struct Lesson {
    #[serde(flatten)]
    summary: Summary,
    unit: String,
    profile: Name,
    role: Name,
    programs: Vec<RawPath>,
    file: String,
    settings: String,
}

impl Learn {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let (client, unit) = (Client::connect()?, &self.unit.name);
        let programs: Vec<RawPath> = client.list(&Request::ProgramsOf { unit: unit.clone() })?;
        if programs.is_empty() {
            bail!(Stop::Declined(format!(
                "no service named {} has run an enrolled program on this host",
                unit.escape_debug()
            )));
        }
        let name = self.name.clone().map_or_else(|| default_name(unit), Ok)?;
        let file = format!("{}/conf.d/learned-{name}.toml", paths::CONFIG_DIR);
        let earlier = fs::read_to_string(&file).ok();
        let config = config::in_force()?;
        if let Ok(profile) = config.profiles.named(&name)
            && (earlier.is_none() || profile.settings.units != [self.unit.clone()])
        {
            bail!(Stop::Declined(format!(
                "there is a profile named {name} already; choose another with --name"
            )));
        }
        let bound = config
            .profiles
            .of_cgroup(&format!("/system.slice/{unit}"), |_| true);
        if bound.name != name && bound != config.profiles.host() {
            bail!(Stop::Declined(format!(
                "{unit} has the profile {} already",
                bound.name
            )));
        }
        let mode = if self.audit { "mode = \"audit\"\n" } else { "" };
        let settings =
            format!("[profile.{name}]\nunits = ['{unit}']\nroles = [\"{name}\"]\n{mode}");

        let edits = give_role(client.records_under(&programs)?, &name);
        // The role first: it refuses nothing, and the profile would refuse everything without it.
        let mut summary = change::apply(edits, &self.change)?;
        if !self.change.dry_run {
            summary.serial = install(
                &client,
                file.as_ref(),
                &settings,
                earlier.as_deref(),
                self.change.clone(),
            )?
            .serial;
        }
        summary.changed |= earlier.as_ref() != Some(&settings);
        for program in &programs {
            output.prose(format_args!("  {program}"))?;
        }
        let count = counted(programs.len(), "program");
        let text = if summary.dry_run {
            format!(
                "Would give {count} the role {name}, and write to {file}:\n{settings}Nothing changed, as this is a dry run."
            )
        } else {
            format!(
                "{unit} now has the profile {name}, which allows {count}. To end that, delete {file} and reload."
            )
        };
        let lesson = Lesson {
            summary,
            unit: unit.clone(),
            profile: name.clone(),
            role: name,
            programs,
            file,
            settings,
        };
        output.item(&lesson, text)?;
        Ok(Outcome::Success)
    }
}

fn default_name(unit: &str) -> Result<Name, Stop> {
    let stem = unit
        .trim_end_matches(".service")
        .trim_end_matches('@')
        .to_lowercase();
    let name = stem.replace(
        |character: char| !character.is_ascii_alphanumeric() && character != '_',
        "-",
    );
    name.parse()
        .map_err(|rule| Stop::Usage(format!("{rule}; give one with --name")))
}

fn give_role(records: Vec<Record>, role: &Name) -> Vec<Edit> {
    let mut edits = Vec::new();
    for old in records
        .into_iter()
        .filter(|record| record.state != State::Retired && !record.has_role(role.as_str()))
    {
        let mut scope = Scope::clone(old.scope());
        scope.roles.insert(role.to_string());
        if !scope.profiles.is_empty() {
            scope.profiles.insert(role.clone());
        }
        if old.origin.source == bundle::SOURCE {
            warn(format_args!(
                "warning: {} comes with the bundle; give it the role {role} there too",
                old.path
            ));
        }
        let new = Record {
            scope: Some(Arc::new(scope)),
            ..old.clone()
        };
        edits.extend([Edit::Remove(old), Edit::Add(new)]);
    }
    edits
}

/// Writes the settings and reloads, or leaves the file as it was.
fn install(
    client: &Client,
    file: &Path,
    settings: &str,
    earlier: Option<&str>,
    options: ChangeArgs,
) -> anyhow::Result<Summary> {
    let write = |text: &str| {
        fs::create_dir_all(file.parent().unwrap_or(file))?;
        files::replace(file, |out| out.write_all(text.as_bytes()))?;
        fs::set_permissions(file, fs::Permissions::from_mode(0o644))
    };
    write(settings).with_context(|| format!("cannot write {}", file.display()))?;
    Ok(client.order(&Request::Reload(options)).inspect_err(|_| {
        let _ = earlier.map_or_else(|| files::remove(file), write);
    })?)
}
