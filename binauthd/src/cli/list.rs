//! `binauth list`.

use std::path::PathBuf;

use binauth_policy::{Record, State, revocation::Revocations, software::Purl, text::Escaped};
use binauth_service::control::Client;
use jiff::{Timestamp, civil::Date, tz::TimeZone};
use serde::Serialize;
use serde_json::json;

use super::{
    exit::Outcome,
    last_use::LastUses,
    output::{Output, warn},
    selection::{belongs_to, select},
    time,
};

#[derive(Debug, clap::Args)]
pub(crate) struct List {
    /// Only the records at or below these paths
    paths: Vec<PathBuf>,
    /// Only the records of this software, with or without a version
    #[arg(long, value_name = "PURL", conflicts_with = "bans")]
    id: Option<Purl>,
    /// List the banned digests instead
    #[arg(long, conflicts_with = "paths")]
    bans: bool,
    /// List instead the revoked paths, which no upgrade enrols
    #[arg(long, conflicts_with_all = ["paths", "id", "bans"])]
    revoked: bool,
    /// Only the records that were not used for this long (90d) or since a date
    #[arg(long, value_name = "TIME", value_parser = time::moment, conflicts_with_all = ["bans", "revoked"])]
    unused: Option<Timestamp>,
    /// Only the records that end by themselves
    #[arg(long, conflicts_with_all = ["bans", "revoked"])]
    temporary: bool,
}

impl List {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let client = Client::connect()?;
        if self.bans {
            for digest in client.bans()? {
                output.item(&json!({ "sha256": digest }), digest)?;
            }
        } else if self.revoked {
            for path in Revocations::of(&client.policy_without_records()?).paths() {
                output.item(path, path)?;
            }
        } else {
            self.list_records(&client, output)?;
        }
        Ok(Outcome::Success)
    }

    fn list_records(&self, client: &Client, output: Output) -> anyhow::Result<()> {
        let first_day = self
            .unused
            .map(|time| time.to_zoned_datetime(TimeZone::UTC).date());
        let uses = if output.json || first_day.is_some() {
            LastUses::read(client, first_day.is_some())?
        } else {
            LastUses::default()
        };
        if let Some((since, _)) = uses
            .since
            .zip(first_day)
            .filter(|(since, first_day)| since > first_day)
        {
            warn(format_args!("warning: uses are known only since {since}"));
        }
        let mut is_of_id = belongs_to(self.id.as_ref());
        let mut print = |record: &Record| {
            let last_used = uses.of(record);
            if !is_of_id(record)
                || self.temporary && !record.is_temporary()
                || first_day.is_some_and(|first_day| last_used >= Some(first_day))
            {
                return Ok(());
            }
            let day = last_used.map(|day| format!(" (last used on {day})"));
            let text = describe(record) + &day.unwrap_or_default();
            Ok(output.item(&Listed { record, last_used }, text)?)
        };
        if self.paths.is_empty() {
            client.each_record()?.try_for_each(|record| print(&record?))
        } else {
            select(client, &self.paths)?
                .records
                .iter()
                .try_for_each(print)
        }
    }
}

#[derive(Serialize)]
struct Listed<'a> {
    #[serde(flatten)]
    record: &'a Record,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_used: Option<Date>,
}

pub(crate) fn print(record: &Record, output: Output) -> std::io::Result<()> {
    output.item(record, describe(record))
}

fn describe(record: &Record) -> String {
    let state = match record.state {
        State::Current => "",
        State::Pending => " (pending)",
        State::Retired => " (retired)",
    };
    let place = if record.any_location {
        " (any location)"
    } else {
        ""
    };
    let id = Escaped(record.origin.id.as_bytes());
    let scope = record.scope();
    let until = scope.until.map(|until| format!(" (until {until:.0})"));
    format!(
        "{}  {}  {id}{place}{state}{}{}",
        record.sha256,
        record.path,
        scope.as_options(),
        until.unwrap_or_default()
    )
}
