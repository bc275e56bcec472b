//! `binauth install`, and its counterpart for the units with `installs = true`.

mod enrolment;
mod script;
mod supervise;

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io::{self, ErrorKind},
    os::{fd::AsRawFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    process::Command,
    thread::sleep,
    time::Duration,
};

use anyhow::Context;
use binauth_host::inspect;
use binauth_policy::{
    Edit, Name, RawPath, State,
    module::Risk,
    software::Purl,
    text::{counted, shell_word},
};
use binauth_service::{
    control::{
        Client, ClientError,
        protocol::{self, Request},
    },
    history::Initiator,
};

use self::enrolment::{Enrolment, Labels};
use super::{
    change::{self, ChangeArgs},
    exit::Outcome,
    modules::check_module_imports,
    output::{Output, warn},
    selection::is_administrators,
};

/// For how many seconds the daemon may be away once the command has ended, as it is if the command
/// upgraded or restarted it.
const PATIENCE: u32 = 120;
const MAX_SOFTWARE_SHOWN: usize = 20;

#[derive(Debug, clap::Args)]
pub(crate) struct Install {
    /// The software ID of the files that do not tell their own
    #[arg(long, value_name = "PURL")]
    id: Option<Purl>,
    /// Admit the files to the profiles that demand this role; may be repeated
    #[arg(long = "role", value_name = "ROLE")]
    roles: Vec<String>,
    /// Let kernel modules import these kinds of symbol
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    allow_imports: Vec<Risk>,
    /// Say why, for the history
    #[arg(long, value_name = "TEXT", value_parser = protocol::comment, allow_hyphen_values = true)]
    comment: Option<String>,
    /// The installer and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Install {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let options = ChangeArgs {
            comment: self.comment.clone(),
            json: output.json,
            ..ChangeArgs::by(Initiator::Installer)
        };
        let (program, arguments) = self.command.split_first().context("no command")?;
        let scripts = begin(&script::named_files(&self.command), &options)?;
        let name = scripts.last().map_or(Path::new(program), PathBuf::as_path);
        let name = name.file_name().unwrap_or_default().to_string_lossy();

        let outcome = match supervise::run(Command::new(program).args(arguments)) {
            Ok(code) => self.conclude(code, &name, &options, output),
            Err(error) => {
                warn(format_args!(
                    "cannot run {}: {error}",
                    shell_word(program.as_bytes())
                ));
                let is_absent = error.kind() == ErrorKind::NotFound;
                Ok(Outcome::PassedOn(if is_absent { 127 } else { 126 }))
            }
        };
        // If this fails, the daemon notices that we have gone.
        let _ = Client::connect().and_then(|client| client.list::<()>(&Request::EndInstall));
        outcome
    }

    fn conclude(
        &self,
        code: u8,
        installer: &str,
        options: &ChangeArgs,
        output: Output,
    ) -> anyhow::Result<Outcome> {
        let effects = await_daemon().and_then(|client| client.list(&Request::Installed));
        let effects = effects.map(Enrolment::of);
        let by_hand = match &effects {
            Ok(enrolment) => enrolment.by_hand(),
            Err(_) => Some("binauth enroll DIRECTORY".into()),
        };
        let advice = by_hand.map_or(String::new(), |command| {
            format!(". Run it again or, to enrol what is there: {command}")
        });
        if code != 0 {
            warn(format_args!(
                "the command ended with status {code}, so nothing was enrolled{advice}"
            ));
            return Ok(Outcome::PassedOn(code));
        }
        let failure = |_: &anyhow::Error| warn(format_args!("nothing was enrolled{advice}"));
        let enrolment = effects.map_err(anyhow::Error::from).inspect_err(failure)?;
        enrolment.warn_of_omissions();
        let is_complete = !enrolment.is_incomplete;
        let edits = enrolment.into_edits(&Labels {
            installer,
            id: self.id.as_ref(),
            roles: &self.roles,
        });
        let software = count_by_software(&edits);
        let summary =
            change::apply_allowing(edits, &self.allow_imports, options).inspect_err(failure)?;
        if summary.changed {
            for (id, count) in software.iter().take(MAX_SOFTWARE_SHOWN) {
                output.prose(format_args!("{id}: {}", counted(*count, "file")))?;
            }
            if let rest @ 1.. = software.len().saturating_sub(MAX_SOFTWARE_SHOWN) {
                output.prose(format_args!("and {}", counted(rest, "more package")))?;
            }
        }
        change::report(&summary, output)?;
        Ok(Outcome::success_if(is_complete))
    }
}

/// Gives those of the named files that the command may run as its own. A package's program is not
/// among them: it runs if it is intact, and naming it must not excuse a change.
fn begin(named: &[PathBuf], options: &ChangeArgs) -> anyhow::Result<Vec<PathBuf>> {
    let client = Client::connect()?;
    let (mut paths, mut files) = (Vec::new(), Vec::new());
    for path in named {
        let records = client.records_under(&[RawPath::from(path.as_path())])?;
        if records.iter().all(is_administrators)
            && let Ok(file) = inspect::open_regular(path)
        {
            paths.push(path.clone());
            files.push(file);
        }
    }
    client.list::<()>(&Request::BeginInstall {
        scripts: files.iter().map(AsRawFd::as_raw_fd).collect(),
        options: options.clone(),
    })?;
    Ok(paths)
}

fn await_daemon() -> Result<Client, ClientError> {
    for second in 0..PATIENCE {
        match Client::connect() {
            Err(ClientError::NotRunning) if second == 0 => warn("waiting for binauthd"),
            Err(ClientError::NotRunning) => {}
            connected => return connected,
        }
        sleep(Duration::from_secs(1));
    }
    Client::connect()
}

fn count_by_software(edits: &[Edit]) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for edit in edits {
        if let Edit::Add(record) | Edit::Replace(record) = edit
            && record.state == State::Current
        {
            *counts.entry(record.origin.id.clone()).or_default() += 1;
        }
    }
    counts
}

/// Enrols the effects that the daemon gives on standard input.
pub(super) fn enrol_update(profile: &Name) -> anyhow::Result<()> {
    let mut enrolment = Enrolment::of(serde_json::from_reader(io::stdin().lock())?);
    enrolment.warn_of_omissions();
    // Nobody is there to repeat the command, so one module must not hold up the rest.
    enrolment.records.retain(|record| {
        let checked = check_module_imports([record], &[]);
        checked.inspect_err(|objection| warn(objection)).is_ok()
    });
    let edits = enrolment.into_edits(&Labels {
        installer: profile.as_str(),
        id: None,
        roles: &[],
    });
    change::apply(edits, &ChangeArgs::by(Initiator::Updater))?;
    Ok(())
}
