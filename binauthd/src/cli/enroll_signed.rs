//! `binauth enroll --signed`.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal, Write},
    mem::discriminant,
    path::PathBuf,
};

use anyhow::bail;
use binauth_policy::{
    RawPath,
    text::{counted, printable},
};
use binauth_service::control::Client;
use binauth_sources::signed::{Verdict, examiner, files};
use binauth_trust::TrustStore;

use super::{
    change::{self, ChangeArgs},
    exit::{Outcome, Stop},
    output::{Output, progress, warn},
    signature::describe,
    trust::session,
};

/// The most files listed under one signature.
const MAX_LISTED: usize = 10;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct Signed {
    /// Enrol only what a trusted signer has signed; see `binauth trust`
    #[arg(long, conflicts_with_all = ["packages", "id", "Naming", "any_location"])]
    pub(super) signed: bool,
    /// With --signed: accept a version below the floor, and lower the floor to it
    #[arg(long, requires = "signed")]
    allow_downgrade: bool,
    /// With --signed: do not ask, even on a terminal
    #[arg(long, short, requires = "signed")]
    yes: bool,
}

impl Signed {
    pub(super) fn run(
        &self,
        paths: &[PathBuf],
        options: &ChangeArgs,
        output: Output,
    ) -> anyhow::Result<Outcome> {
        let client = Client::connect()?;
        let store = TrustStore::of(&client.policy_without_records()?)?;
        if store.entries.is_empty() {
            bail!(Stop::Declined(
                "no signer is trusted yet; use `binauth trust add CERT`".into()
            ));
        }
        let (paths, skipped) = files::candidates(paths);
        for skipped in &skipped {
            warn(format_args!("skipped {}: {}", skipped.path, skipped.reason));
        }
        if paths.is_empty() && !skipped.is_empty() {
            bail!("nothing could be read, so nothing was enrolled");
        }
        let files = examiner::examine_all(&paths, &store.anchors(), &progress("Verifying"));
        let verdicts = session::open(&client)?.admit(&files, self.allow_downgrade);
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        let mut is_complete = skipped.is_empty();
        for ((path, _), verdict) in files.iter().zip(&verdicts) {
            match verdict {
                Verdict::New(signature) => {
                    groups.entry(describe(signature)).or_default().push(path)
                }
                Verdict::Unchanged => {}
                Verdict::Refused(reason) => {
                    warn(format_args!("skipped {path}: {reason}"));
                    is_complete = false;
                }
            }
        }
        let offer = groups
            .iter()
            .map(|(signature, paths)| list(paths) + signature)
            .collect::<Vec<_>>()
            .join("\n");
        if !offer.is_empty() && !self.yes && !options.dry_run && io::stdin().is_terminal() {
            confirm(&offer)?;
        } else if !offer.is_empty() {
            output.prose(offer)?;
        }
        let (summary, ()) = session::change(options, |session| {
            let again = session.admit(&files, self.allow_downgrade);
            // All that was shown is enrolled, here or by another command, and nothing else.
            let is_as_shown = |(shown, now): (&Verdict, &Verdict)| {
                discriminant(shown) == discriminant(now)
                    || matches!((shown, now), (Verdict::New(_), Verdict::Unchanged))
            };
            if !verdicts.iter().zip(&again).all(is_as_shown) {
                bail!(Stop::Declined(
                    "the policy changed in the meantime; try again".into()
                ));
            }
            Ok(())
        })?;
        change::report(&summary, output)?;
        Ok(Outcome::success_if(is_complete))
    }
}

fn list(paths: &[&RawPath]) -> String {
    let mut lines: Vec<_> = paths
        .iter()
        .take(MAX_LISTED)
        .map(ToString::to_string)
        .collect();
    if paths.len() > MAX_LISTED {
        lines.push(format!(
            "and {}",
            counted(paths.len() - MAX_LISTED, "other file")
        ));
    }
    lines.join("\n")
}

fn confirm(offer: &str) -> anyhow::Result<()> {
    write!(io::stderr(), "{}\nEnrol? [y/N] ", printable(offer))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => bail!(Stop::Declined("nothing was enrolled".into())),
    }
}
