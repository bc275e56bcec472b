//! `binauth events`.

use std::path::PathBuf;

use binauth_policy::{Digest, Reason, UnitPattern, text::shell_word};
use binauth_service::control::{Client, Event, EventFilter, protocol::Request};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;

use super::{exit::Outcome, output::Output, scope, selection, time};

#[derive(Debug, clap::Args)]
pub(crate) struct Events {
    /// Keep printing events as they happen
    #[arg(long, short)]
    follow: bool,
    /// Print the allowed starts of programs instead, in profiles that have log = "runs"
    #[arg(long)]
    runs: bool,
    /// Only events since a time (2026-01-31, 2026-01-31T12:00:00Z) or of at most an age (10m, 7d)
    #[arg(long, value_name = "TIME", value_parser = time::moment, allow_hyphen_values = true)]
    since: Option<Timestamp>,
    /// Only those of this user, also through sudo
    #[arg(long, value_parser = scope::user)]
    user: Option<u32>,
    /// Only those of files at or below this path; may be repeated
    #[arg(long = "path", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only those with this reason
    #[arg(long, value_parser = reasons(), ignore_case = true, hide_possible_values = true)]
    reason: Option<Reason>,
    /// Only those of this systemd unit
    #[arg(long, value_parser = |name: &str| UnitPattern::try_from(name.to_owned()))]
    unit: Option<UnitPattern>,
    /// Only those of the container with this name, or whose ID starts so
    #[arg(long, value_name = "NAME")]
    container: Option<String>,
    /// Only those of this content
    #[arg(long, value_name = "HEX")]
    digest: Option<Digest>,
}

fn reasons() -> impl TypedValueParser<Value = Reason> {
    PossibleValuesParser::new(Reason::ALL.iter().map(|reason| reason.name()))
        .try_map(|name| serde_json::from_value(name.to_lowercase().into()))
}

impl Events {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let client = Client::connect()?;
        let filter = EventFilter {
            runs: self.runs,
            since: self.since,
            user: self.user,
            // A container's paths are its own, whatever links the host has.
            paths: match self.container {
                Some(_) => self.paths.into_iter().map(Into::into).collect(),
                None => selection::resolve_all(&self.paths)?,
            },
            reason: self.reason,
            unit: self.unit.map(|unit| unit.name),
            container: self.container,
            digest: self.digest,
        };
        let print = |event: Event| {
            let mut text = format!("{} {event}", time::local(event.time));
            if !event.arguments.is_empty() {
                let words = event
                    .arguments
                    .iter()
                    .map(|word| shell_word(word.as_bytes()));
                text += &format!(": {}", words.collect::<Vec<_>>().join(" "));
            }
            output.item(&event, text)
        };
        if self.follow {
            for event in client.each(&Request::Events {
                filter,
                follow: true,
            })? {
                print(event?)?;
            }
        } else {
            // Read whole, so that a pager does not keep the daemon waiting.
            client.events(filter)?.into_iter().try_for_each(print)?;
        }
        Ok(Outcome::Success)
    }
}
