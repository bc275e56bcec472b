//! `binauth export`.

use std::{
    collections::HashSet,
    io::{self, BufWriter, Write},
};

use binauth_host::os_release::distribution;
use binauth_policy::{
    Record, State,
    software::{Purl, cyclonedx::Inventory},
    text::write_json_line,
};
use binauth_service::control::Client;
use binauth_sources::lists::Format;
use clap::{ValueEnum, builder::PossibleValuesParser};

use super::{exit::Outcome, import::report_omitted, selection::belongs_to};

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
        // The listing begins first, so that no record in it has a ban that is missed.
        let mut records = client.each_record()?.peekable();
        records.peek();
        let (format, mut bans) = (Format::from_str(&self.format, true).ok(), client.bans()?);
        let banned: HashSet<_> = bans.iter().copied().collect();
        bans.retain(|_| self.id.is_none());
        let suits = |record: &Record| match format {
            None | Some(Format::Json) => true,
            // Another tool would allow it.
            _ if banned.contains(&record.sha256) => false,
            // The tools that go by paths would look for a file inside an archive.
            _ => format == Some(Format::Santa) || !record.is_member(),
        };
        let mut is_of_id = belongs_to(self.id.as_ref());
        let mut is_wanted = |it: &Record| it.state != State::Retired && is_of_id(it) && suits(it);
        let records = records
            .filter(|record| record.as_ref().map_or(true, &mut is_wanted))
            .map(|record| Ok(record?));
        let mut out = BufWriter::new(io::stdout().lock());
        let omitted = if let Some(format) = format {
            format.write(records, &bans, &mut out)?
        } else {
            let inventory = records.collect::<anyhow::Result<Inventory>>()?;
            let host = rustix::system::uname();
            let name = host.nodename().to_string_lossy();
            write_json_line(
                &mut out,
                &inventory.bill_of_materials(&name, distribution()),
            )?;
            Vec::new()
        };
        out.flush()?;
        report_omitted(&omitted);
        Ok(Outcome::success_if(omitted.is_empty()))
    }
}
