//! `binauth export`.

use std::{
    collections::HashSet,
    io::{self, BufWriter, Write},
};

use binauth_host::os_release::distribution;
use binauth_policy::{
    State,
    software::{Purl, cyclonedx},
    text::json_line,
};
use binauth_service::control::Client;
use binauth_sources::lists::Format;
use clap::{ValueEnum, builder::PossibleValuesParser};

use super::{exit::Outcome, import::report_omitted, selection::narrow};

#[derive(Debug, clap::Args)]
pub(crate) struct Export {
    /// The tool to write for
    #[arg(long, ignore_case = true, default_value = "json", value_parser = formats())]
    format: String,
    /// Only the records of this software, and no bans
    #[arg(long, value_name = "PURL")]
    id: Option<Purl>,
}

fn formats() -> PossibleValuesParser {
    PossibleValuesParser::new(
        Format::ALL
            .map(Format::name)
            .into_iter()
            .chain(["cyclonedx"]),
    )
}

impl Export {
    pub(crate) fn run(self) -> anyhow::Result<Outcome> {
        let client = Client::connect()?;
        let (mut records, mut bans) = (client.records()?, client.bans()?);
        records.retain(|record| record.state != State::Retired);
        narrow(&mut records, self.id.as_ref());
        let mut out = BufWriter::new(io::stdout().lock());
        let omitted = if let Ok(format) = Format::from_str(&self.format, true) {
            // Banned records are left out, since another tool would allow them.
            let banned: HashSet<_> = bans.iter().collect();
            records.retain(|record| format == Format::Json || !banned.contains(&record.sha256));
            // The tools that go by paths would look for a file inside an archive.
            records.retain(|record| {
                matches!(format, Format::Json | Format::Santa) || !record.is_member()
            });
            bans.retain(|_| self.id.is_none());
            format.write(&records, &bans, &mut out)?
        } else {
            let host = rustix::system::uname();
            let inventory =
                cyclonedx::inventory(&records, &host.nodename().to_string_lossy(), distribution());
            writeln!(out, "{}", json_line(&inventory)?)?;
            Vec::new()
        };
        out.flush()?;
        report_omitted(&omitted);
        Ok(Outcome::success_if(omitted.is_empty()))
    }
}
