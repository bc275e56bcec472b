//! `binauth list`.

use std::path::PathBuf;

use serde_json::json;

use super::{exit::Outcome, output::Output, selection::select};
use crate::{
    control::Client,
    policy::{Record, State},
    text::Escaped,
};

#[derive(Debug, clap::Args)]
pub(crate) struct List {
    /// Only the records at or below these paths
    paths: Vec<PathBuf>,
    /// List the banned digests instead
    #[arg(long, conflicts_with = "paths")]
    bans: bool,
}

impl List {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let client = Client::connect()?;
        if self.bans {
            for digest in client.bans()? {
                output.item(&json!({ "sha256": digest }), digest)?;
            }
        } else {
            for record in select(&client, &self.paths)?.records {
                print(&record, output)?;
            }
        }
        Ok(Outcome::Success)
    }
}

pub(crate) fn print(record: &Record, output: Output) -> std::io::Result<()> {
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
    output.item(
        record,
        format_args!("{}  {}  {id}{place}{state}", record.sha256, record.path),
    )
}
