//! `binauth import`.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
};

use anyhow::bail;
use binauth_policy::{Edit, RawPath, Record, Scope, State, software::Purl};
use binauth_service::control::Client;
use binauth_sources::lists::{Format, List, Omitted, compare_with_disk};

use super::{
    change::{self, ChangeArgs},
    exit::{Outcome, Stop},
    list,
    output::{Output, progress, warn},
    selection::{is_administrators, resolve},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Import {
    /// Lists, directories of lists, or - for standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// The tool that wrote them
    #[arg(long, ignore_case = true)]
    format: Format,
    /// The software ID for entries that have none
    #[arg(long, value_name = "PURL")]
    id: Option<Purl>,
    /// Withdraw the records below this directory that the lists do not have
    #[arg(long, value_name = "DIRECTORY")]
    replace: Option<PathBuf>,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Import {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let mut list = List::new(self.format, self.id.as_ref().map(Purl::to_string));
        self.files.iter().try_for_each(|file| list.read(file))?;
        let differing = compare_with_disk(&mut list, &progress("Comparing"));
        report_omitted(&list.omitted);
        for file in &differing {
            warn(format_args!("{}: {}", file.path, file.reason));
        }
        if list.records.is_empty() && list.bans.is_empty() {
            warn("there is no entry to import");
        }
        let outcome = Outcome::success_if(list.omitted.is_empty() && differing.is_empty());
        let replaced = self
            .replace
            .as_deref()
            .map(|path| replaceable(path, &list))
            .transpose()?;
        if self.change.dry_run && replaced.is_none() {
            list.records
                .iter()
                .try_for_each(|record| list::print(record, output))?;
            for digest in &list.bans {
                warn(format_args!("would ban {digest}"));
            }
            return Ok(outcome);
        }
        if self.format == Format::Ima {
            warn(
                "warning: an IMA log lists what ran, not what was approved; `binauth undo` takes this back",
            );
        }
        let is_replaced = |old: &Record| {
            replaced
                .as_ref()
                .is_some_and(|directory| old.path.as_path().starts_with(directory))
                && is_administrators(old)
        };
        let (old, kept): (Vec<_>, Vec<_>) = Client::connect()?
            .records()?
            .into_iter()
            .partition(is_replaced);
        let (new, unheeded) = unenrolled(list.records, &kept);
        report_omitted(&unheeded);
        let edits = old
            .into_iter()
            .map(Edit::Remove)
            .chain(new.into_iter().map(Edit::Add))
            .chain(list.bans.into_iter().map(Edit::Ban));
        change::submit(edits.collect(), &self.change, output)?;
        Ok(if unheeded.is_empty() {
            outcome
        } else {
            Outcome::Negative
        })
    }
}

/// Resolves the directory, unless the list would withdraw its files by mistake.
fn replaceable(directory: &Path, list: &List) -> anyhow::Result<PathBuf> {
    let directory = resolve(&std::path::absolute(directory)?);
    let fault = if !list.omitted.is_empty() {
        "some entries were skipped"
    } else if !list
        .records
        .iter()
        .any(|record| record.path.as_path().starts_with(&directory))
    {
        "no entry is below it; relative paths start at the working directory"
    } else {
        return Ok(directory);
    };
    bail!(Stop::Declined(format!(
        "the records of {} stay as they are, as {fault}",
        RawPath::from(directory)
    )))
}

/// Leaves out what is enrolled already, since a second record would keep a package's file running
/// after the package was revoked. Also returns the entries whose limits are lost that way.
fn unenrolled(listed: Vec<Record>, enrolled: &[Record]) -> (Vec<Record>, Vec<Omitted>) {
    let key = |record: &Record| (record.path.clone(), record.sha256, record.any_location);
    let mut scopes = HashMap::<_, Vec<_>>::new();
    for record in enrolled
        .iter()
        .filter(|it| it.state == State::Current && !it.is_temporary())
    {
        scopes.entry(key(record)).or_default().push(record.scope());
    }
    let (mut new, mut unheeded) = (Vec::new(), Vec::new());
    for record in listed {
        match scopes.get(&key(&record)) {
            None => new.push(record),
            Some(known) if record.scope() == Scope::OPEN || known.contains(&record.scope()) => {}
            Some(_) => unheeded.push(Omitted::new(
                record.path,
                "it is enrolled already, with another scope; revoke it first",
            )),
        }
    }
    (new, unheeded)
}

/// Counts the entries of each reason, and names the first few.
pub(super) fn report_omitted(omitted: &[Omitted]) {
    const MAX_NAMED: usize = 20;
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for entry in omitted {
        by_reason
            .entry(entry.reason)
            .or_default()
            .push(&entry.place);
    }
    for (reason, places) in by_reason {
        let noun = if places.len() == 1 {
            "entry"
        } else {
            "entries"
        };
        let named: String = places
            .iter()
            .take(MAX_NAMED)
            .map(|place| format!("\n  {place}"))
            .collect();
        let more = if places.len() > MAX_NAMED {
            "\n  ..."
        } else {
            ""
        };
        warn(format_args!(
            "skipped {} {noun}: {reason}{named}{more}",
            places.len()
        ));
    }
}

#[cfg(test)]
mod tests {
    use binauth_policy::testing::record;

    use super::*;

    #[test]
    fn a_limit_on_a_file_that_is_enrolled_already_is_named() {
        let for_root = |path| {
            let users = [0].into();
            let scope = Some(
                Scope {
                    users,
                    ..Scope::default()
                }
                .into(),
            );
            Record {
                scope,
                ..record(path, "")
            }
        };
        let enrolled = [record("/open", ""), for_root("/limited")];
        let mut listed = Vec::from(["/open", "/limited", "/new"].map(for_root));
        listed.push(record("/limited", ""));
        let (new, unheeded) = unenrolled(listed, &enrolled);
        assert_eq!(new, [for_root("/new")]);
        assert_eq!(
            unheeded
                .iter()
                .map(|entry| &entry.place)
                .collect::<Vec<_>>(),
            ["/open"]
        );
    }
}
