//! `binauth list`.

use std::path::PathBuf;

use binauth_policy::{Record, State, revocation::Revocations, software::Purl, text::Escaped};
use binauth_service::control::Client;
use serde_json::json;

use super::{
    exit::Outcome,
    output::Output,
    selection::{narrow, select},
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
            let mut records = select(&client, &self.paths)?.records;
            narrow(&mut records, self.id.as_ref());
            for record in records {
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
        format_args!(
            "{}  {}  {id}{place}{state}{}",
            record.sha256,
            record.path,
            record.scope().as_options()
        ),
    )
}
