//! `binauth events`.

use binauth_service::control::{Client, Event, protocol::Request};
use jiff::{Timestamp, tz::TimeZone};

use super::{exit::Outcome, output::Output, time};

#[derive(Debug, clap::Args)]
pub(crate) struct Events {
    /// Keep printing events as they happen
    #[arg(long, short)]
    follow: bool,
    /// Only events since a time (2026-01-31, 2026-01-31T12:00:00Z) or of at most an age (10m, 7d)
    #[arg(long, value_name = "TIME", value_parser = time::moment, allow_hyphen_values = true)]
    since: Option<Timestamp>,
}

impl Events {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let client = Client::connect()?;
        let zone = TimeZone::system();
        let print = |event: Event| {
            let time = event.time.to_zoned_datetime(zone.clone());
            output.item(&event, format_args!("{} {event}", time.strftime("%F %T")))
        };
        if self.follow {
            for event in client.stream::<_, ()>(
                &Request::Events {
                    since: self.since,
                    follow: true,
                },
                &[],
            )? {
                print(event?)?;
            }
        } else {
            // Read whole, so that a pager does not keep the daemon waiting.
            client.events(self.since)?.into_iter().try_for_each(print)?;
        }
        Ok(Outcome::Success)
    }
}
