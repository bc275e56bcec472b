//! `binauth backup` and `binauth restore`.

use std::{
    fs::{self, File},
    io::{self, BufReader, BufWriter},
    path::{Path, PathBuf},
};

use anyhow::Context;
use binauth_host::files;
use binauth_policy::{Item, RawPath, text::counted};
use binauth_service::{
    backup::{self, BackupError},
    control::{Client, ClientError, protocol::Request},
    history::Line,
};
use serde::Serialize;

use super::{
    change::{self, ChangeArgs},
    exit::{Outcome, Stop},
    output::{Output, warn},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Backup {
    /// Where to write it; - is standard output
    #[arg(default_value = "-")]
    file: PathBuf,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Restore {
    /// What `binauth backup` wrote, on this host or another; - is standard input
    file: PathBuf,
    #[command(flatten)]
    change: ChangeArgs,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Part<'a> {
    Item(&'a Item),
    History(&'a Line),
}

#[derive(Serialize)]
struct Written {
    #[serde(flatten)]
    path: RawPath,
    records: usize,
}

impl Backup {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let client = Client::connect()?;
        if client.status()?.fallback {
            let reason = "the fallback policy is in force, and must not overwrite a real backup; \
                          see `binauth status`";
            return Err(Stop::Declined(reason.into()).into());
        }
        let (items, mut history) = (client.items()?, Vec::new());
        for line in client.each(&Request::History(Default::default()))? {
            match line {
                // A broken history must not stand in the way of saving the policy.
                Err(ClientError::Declined(fault)) => warn(format_args!("warning: {fault}")),
                line => history.push(line?),
            }
        }
        if self.file == Path::new("-") {
            backup::write(BufWriter::new(io::stdout().lock()), &items, &history)?;
            return Ok(Outcome::Success);
        }
        let written = Written {
            path: self.file.as_path().into(),
            records: items.iter().filter_map(Item::record).count(),
        };
        // A link, pipe or device is written through; replacing it would destroy it.
        if fs::symlink_metadata(&self.file).is_ok_and(|existing| !existing.is_file()) {
            File::create(&self.file)
                .and_then(|file| backup::write(BufWriter::new(file), &items, &history))
        } else {
            files::replace(&self.file, |file| backup::write(file, &items, &history))
        }
        .with_context(|| format!("cannot write {}", written.path))?;
        output.item(
            &written,
            format_args!(
                "Wrote the policy, with {}, to {}.",
                counted(written.records, "record"),
                written.path
            ),
        )?;
        Ok(Outcome::Success)
    }
}

impl Restore {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let path = RawPath::from(self.file.as_path());
        let read = if self.file == Path::new("-") {
            backup::read(io::stdin().lock())
        } else {
            File::open(&self.file)
                .map_err(BackupError::Io)
                .and_then(|file| backup::read(BufReader::new(file)))
        };
        let (items, history) = read.map_err(|error| match error {
            BackupError::Io(error) => anyhow::anyhow!("cannot read {path}: {error}"),
            fault => Stop::Declined(format!("cannot restore {path}: {fault}")).into(),
        })?;
        let client = Client::connect()?;
        let summary = client.submit(
            &Request::Restore {
                count: items.len(),
                history: history.len(),
                options: self.change,
            },
            items
                .iter()
                .map(Part::Item)
                .chain(history.iter().map(Part::History)),
        )?;
        change::report(&summary, output)?;
        output.prose(format_args!("The mode is {}.", client.status()?.mode))?;
        Ok(Outcome::Success)
    }
}
