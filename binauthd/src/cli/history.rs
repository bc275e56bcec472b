//! `binauth history`.

use std::{io, path::PathBuf};

use binauth_host::accounts;
use binauth_policy::{Digest, text::Escaped};
use binauth_service::{
    control::{
        Client,
        protocol::{HistoryQuery, Request, Summary},
    },
    history::{Affected, Entry, Initiator, Line},
};
use jiff::Timestamp;
use serde::Serialize;

use super::{change::name_files, exit::Outcome, output::Output, scope, selection, time};

#[derive(Debug, clap::Args)]
pub(crate) struct History {
    /// Only changes to the records at or below these paths
    paths: Vec<PathBuf>,
    /// Only changes to the records and bans of this content
    #[arg(long, value_name = "HEX")]
    digest: Option<Digest>,
    /// Only this change, with all its files
    #[arg(long)]
    serial: Option<u64>,
    /// Only changes since a time (2026-01-31) or of at most an age (7d)
    #[arg(long, value_name = "TIME", value_parser = time::moment, allow_hyphen_values = true)]
    since: Option<Timestamp>,
    /// Only changes by whoever logged in as this user, through sudo too
    #[arg(long, value_parser = scope::user)]
    user: Option<u32>,
    /// Only changes that this set off
    #[arg(long, ignore_case = true)]
    by: Option<Initiator>,
}

#[derive(Serialize)]
struct Change {
    #[serde(flatten)]
    entry: Entry,
    verified: bool,
    files: Vec<Affected>,
}

impl History {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let is_about_files = !self.paths.is_empty() || self.digest.is_some();
        let is_brief = !(output.json || is_about_files || self.serial.is_some());
        let query = HistoryQuery {
            paths: selection::resolve_all(&self.paths)?,
            digest: self.digest,
            serial: self.serial,
            since: self.since,
            user: self.user,
            by: self.by,
            max_steps: is_brief.then_some(Summary::BRIEF),
        };
        // Read whole, so that a pager does not keep the daemon waiting.
        let (mut changes, mut ending) = (Vec::<Change>::new(), Ok(Outcome::Success));
        for line in Client::connect()?.each(&Request::History(query))? {
            match (line, changes.last_mut()) {
                (Ok(Line::Change { entry, verified }), _) => changes.push(Change {
                    entry,
                    verified,
                    files: vec![],
                }),
                (Ok(Line::Step(step)), Some(change)) => {
                    change.files.extend(Affected::of(step.as_ref()))
                }
                (Ok(Line::Step(_)), None) => {}
                (Err(error), _) => ending = Err(error.into()),
            }
        }
        for change in &changes {
            print(change, is_about_files, output)?;
        }
        ending
    }
}

fn print(change: &Change, is_excerpt: bool, output: Output) -> io::Result<()> {
    if output.json {
        return output.item(change, "");
    }
    let Change {
        entry,
        verified,
        files,
    } = change;
    let doubt = if *verified { "" } else { "UNVERIFIED " };
    output.prose(format_args!("{doubt}{}", describe(entry, "  ")))?;
    for setting in &entry.settings {
        output.prose(format_args!("  {}", Escaped(setting.as_bytes())))?;
    }
    match (entry.mode, entry.until) {
        (Some(mode), Some(until)) => {
            output.prose(format_args!("  mode {mode} until {until:.0}"))?
        }
        (Some(mode), None) => output.prose(format_args!("  mode {mode}"))?,
        (None, _) => {}
    }
    let total = if is_excerpt {
        files.len()
    } else {
        entry.added + entry.removed
    };
    name_files(files, total, output)
}

/// Starts with the serial. Each further line starts with `indent`.
pub(super) fn describe(entry: &Entry, indent: &str) -> String {
    let Entry {
        serial, actor, by, ..
    } = entry;
    let name = accounts::name_of(actor.auid.unwrap_or(actor.uid));
    let name = Escaped(name.as_bytes());
    let who = match by {
        Initiator::Person => name.to_string(),
        _ if actor.auid.is_some() => format!("{name}, through the {by}"),
        _ => format!("the {by}"),
    };
    let mut text = format!("{serial}, {}, by {who}", time::local(entry.time));
    text.extend(entry.restored.then_some(", from a backup"));
    text.extend(entry.undoes.map(|undone| format!(", undoing {undone}")));
    text += &format!("\n{indent}$ {}", actor.command);
    let comment = entry.comment.as_ref();
    text.extend(comment.map(|comment| format!("\n{indent}# {}", Escaped(comment.as_bytes()))));
    text
}
