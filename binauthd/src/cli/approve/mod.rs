//! `binauth approve`.

mod candidate;
mod prompt;
mod requests;
mod vanished;

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
    sync::Arc,
};

use binauth_policy::{Edit, Record, Scope, text::counted};
use binauth_service::control::{Client, EventFilter};
use jiff::Timestamp;

use self::{
    candidate::{Candidate, Obstacle},
    prompt::ask,
    requests::Review,
};
use super::{
    change::{self, ChangeArgs},
    exit::Outcome,
    output::{Output, warn},
    scope, selection, time,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Approve {
    /// Only the files at or below these paths
    paths: Vec<PathBuf>,
    /// Only events since a time (2026-01-31) or of at most an age (7d)
    #[arg(long, value_name = "TIME", value_parser = time::moment, allow_hyphen_values = true)]
    since: Option<Timestamp>,
    /// Enrol every eligible file without asking
    #[arg(long, short, visible_alias = "all")]
    yes: bool,
    /// Also offer files that someone other than root can change
    #[arg(long)]
    include_user_writable: bool,
    /// Also offer content whose files have gone, such as a library that a program unpacks to a
    /// random name. It is allowed at any location
    #[arg(long, conflicts_with = "requests")]
    include_gone: bool,
    /// Review users' requests instead. Each is granted to its user alone
    #[arg(long)]
    requests: bool,
    /// Only the events or requests of this user
    #[arg(long, value_parser = scope::user)]
    user: Option<u32>,
    /// Allow the files for this long, such as 1h or 7d. For requests the default is 1d
    #[arg(long = "for", value_name = "DURATION", value_parser = time::seconds)]
    seconds: Option<u32>,
    /// Turn the requests down
    #[arg(long, requires = "requests", conflicts_with_all = ["yes", "seconds"])]
    reject: bool,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Approve {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let filter = EventFilter {
            since: self.since,
            user: self.user,
            paths: selection::resolve_all(&self.paths)?,
            ..EventFilter::default()
        };
        let is_interactive = io::stdin().is_terminal() && !output.json;
        if self.requests {
            let review = Review {
                filter,
                seconds: self.seconds,
                change: self.change,
                output,
            };
            return if self.reject {
                review.reject()
            } else if self.yes || is_interactive {
                review.grant(self.yes)
            } else {
                review.list()
            };
        }
        let candidates = self.candidates(filter)?;
        if !self.yes && (!is_interactive || candidates.is_empty()) {
            candidates
                .iter()
                .try_for_each(|file| output.item(file, file))?;
            output.prose(match candidates.len() {
                0 => "Nothing awaits approval.".into(),
                count => format!(
                    "{} to review. Repeat this on a terminal, or with --yes.",
                    counted(count, "file")
                ),
            })?;
            return Ok(Outcome::success_if(candidates.is_empty()));
        }
        let (eligible, left_out): (Vec<_>, Vec<_>) = candidates
            .into_iter()
            .partition(|file| file.obstacle.is_none());
        for file in &left_out {
            warn(format_args!("left out {file}"));
        }
        let (mut chosen, mut rest) = (Vec::new(), self.yes.then_some(true));
        for file in eligible {
            if rest != Some(false) {
                output.prose(&file)?;
            }
            if rest.map_or_else(|| ask(&mut rest), Ok)? {
                chosen.extend(file.record);
            }
        }
        let until = self.seconds.map(time::after);
        let edits = chosen.into_iter().map(|record| {
            let scope = Some(Arc::new(Scope {
                until,
                ..record.scope().clone()
            }));
            Edit::Replace(Record { scope, ..record })
        });
        change::submit(edits.collect(), &self.change, output)?;
        Ok(Outcome::success_if(left_out.is_empty()))
    }

    fn candidates(&self, filter: EventFilter) -> anyhow::Result<Vec<Candidate>> {
        let client = Client::connect()?;
        let mut candidates = candidate::gather(client.events(filter.clone())?, &client.policy()?);
        for file in &mut candidates {
            let is_named = filter.paths.contains(&file.path);
            file.waive(|obstacle| match obstacle {
                Obstacle::UserWritable => self.include_user_writable,
                Obstacle::Gone => self.include_gone,
                Obstacle::Modified => is_named,
                _ => false,
            });
        }
        Ok(candidates)
    }
}
