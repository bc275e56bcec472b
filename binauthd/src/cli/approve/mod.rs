//! `binauth approve`.

mod candidate;

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
};

use binauth_policy::{Edit, text::counted};
use binauth_service::control::Client;
use jiff::Timestamp;

use self::candidate::{Candidate, Obstacle};
use super::{
    change::{self, ChangeArgs},
    exit::Outcome,
    output::{Output, warn},
    selection, time,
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
    #[command(flatten)]
    change: ChangeArgs,
}

impl Approve {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let candidates = self.candidates()?;
        let is_interactive = io::stdin().is_terminal() && !output.json;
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
                chosen.extend(file.record.map(Edit::Replace));
            }
        }
        change::submit(chosen, self.change, output)?;
        Ok(Outcome::success_if(left_out.is_empty()))
    }

    fn candidates(&self) -> anyhow::Result<Vec<Candidate>> {
        let client = Client::connect()?;
        let roots = self
            .paths
            .iter()
            .map(|path| Ok(selection::resolve(&std::path::absolute(path)?)));
        let roots: Vec<_> = roots.collect::<io::Result<_>>()?;
        let mut events = client.events(self.since)?;
        events.retain(|event| {
            roots.is_empty()
                || roots
                    .iter()
                    .any(|root| event.path.as_path().starts_with(root))
        });
        let mut candidates = candidate::gather(events, &client.policy()?);
        for file in &mut candidates {
            let is_named = roots.iter().any(|root| root == file.path.as_path());
            file.waive(|obstacle| match obstacle {
                Obstacle::UserWritable => self.include_user_writable,
                Obstacle::Modified => is_named,
                _ => false,
            });
        }
        Ok(candidates)
    }
}

/// Asks about one file. `rest` is set by an answer that goes for all the others too.
fn ask(rest: &mut Option<bool>) -> io::Result<bool> {
    loop {
        write!(
            io::stderr(),
            "Enrol it? [y]es, [N]o, [a]ll the rest, [d]one: "
        )?;
        let mut answer = String::new();
        if io::stdin().read_line(&mut answer)? == 0 {
            return Ok(*rest.insert(false));
        }
        match &*answer.trim().to_lowercase() {
            "y" | "yes" => return Ok(true),
            "" | "n" | "no" => return Ok(false),
            "a" | "all" => return Ok(*rest.insert(true)),
            "d" | "done" => return Ok(*rest.insert(false)),
            _ => {}
        }
    }
}
