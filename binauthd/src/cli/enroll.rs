//! `binauth enroll`.

use std::{collections::HashMap, path::PathBuf};

use super::{
    change::{self, ChangeArgs},
    exit::Outcome,
    output::{Output, progress, warn},
};
use crate::{
    control::Client,
    host::file::user_writable_part,
    policy::{Edit, RawPath, Record},
    sources::tree,
    text::counted,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Enroll {
    /// Files, and directories to search for code
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Let this content run from anywhere, sealed memfds included
    #[arg(long)]
    any_location: bool,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Enroll {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let client = Client::connect()?;
        let mut harvest = tree::harvest(&self.paths, None, &progress("Hashing"));
        for skipped in &harvest.skipped {
            warn(format_args!("skipped {}: {}", skipped.path, skipped.reason));
        }
        if harvest.records.is_empty() && !harvest.skipped.is_empty() {
            anyhow::bail!("nothing could be read, so nothing was enrolled");
        }
        let roots = Vec::from_iter(
            self.paths
                .iter()
                .filter_map(|path| Some(RawPath::from(path.canonicalize().ok()?))),
        );
        keep_origins(&mut harvest.records, client.records_under(&roots)?);
        warn_of_writers(&harvest.records);
        let records = harvest.records.into_iter().map(|record| Record {
            any_location: self.any_location,
            ..record
        });
        change::submit(records.map(Edit::Replace).collect(), self.change, output)?;
        Ok(Outcome::success_if(harvest.skipped.is_empty()))
    }
}

/// Content that is enrolled already stays the software that it was.
fn keep_origins(records: &mut [Record], existing: Vec<Record>) {
    let origins: HashMap<_, _> = existing
        .into_iter()
        .map(|old| ((old.path, old.sha256), old.origin))
        .collect();
    for record in records {
        if let Some(origin) = origins.get(&(record.path.clone(), record.sha256)) {
            record.origin = origin.clone();
        }
    }
}

fn warn_of_writers(records: &[Record]) {
    let mut exposed = records
        .iter()
        .filter_map(|record| Some((record, user_writable_part(record.path.as_path())?)));
    let Some((record, part)) = exposed.next() else {
        return;
    };
    let others = Some(exposed.count()).filter(|&count| count > 0);
    warn(format_args!(
        "warning: {} is writable by users other than root, who could have changed {}{} before this \
         enrolment, and can break it afterwards",
        RawPath::from(part),
        record.path,
        others
            .map(|count| format!(" (and {})", counted(count, "other file")))
            .unwrap_or_default(),
    ));
}
