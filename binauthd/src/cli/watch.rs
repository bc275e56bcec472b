//! `binauth watch`, which binauth-watch.service runs.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    time::{Duration, Instant},
};

use binauth_host::config;
use binauth_policy::{RawPath, config::Expiry};
use binauth_service::control::Client;
use binauth_service::history::Initiator;
use binauth_sources::signed::{
    Verdict, examiner,
    files::is_worth_examining,
    watcher::{Stamp, Watcher},
};
use binauth_trust::TrustStore;
use indicatif::ProgressBar;

use super::{change::ChangeArgs, exit::Outcome, output::warn, revoked::Revoked, trust::session};

/// How often refused files are tried again, and expired records looked for.
const REVIEW: Duration = Duration::from_secs(600);
/// The most refusals logged in one pass.
const MAX_LOGGED: usize = 20;

pub(super) fn run() -> anyhow::Result<Outcome> {
    // The same error as any other command gives, if there is no daemon or no permission.
    Client::connect()?.policy_without_records()?;
    let watcher = Watcher::new()?;
    let mut memory = Memory::default();
    let mut reported = Vec::new();
    loop {
        let problems = memory
            .pass(&watcher)
            .unwrap_or_else(|error| vec![format!("{error:#}")]);
        problems
            .iter()
            .filter(|problem| !reported.contains(*problem))
            .for_each(warn);
        reported = problems;
        watcher.wait()?;
    }
}

#[derive(Default)]
struct Memory {
    /// The files that have been dealt with, as they were then.
    stamps: BTreeMap<PathBuf, Stamp>,
    refusals: BTreeMap<PathBuf, String>,
    /// When the last review was, and under what rules.
    reviewed: Option<(Instant, TrustStore, Expiry)>,
    /// The policy's serial at the last pass, counting our own change.
    serial: u64,
}

impl Memory {
    /// Remembers nothing unless its change is stored, so that the next pass tries again.
    fn pass(&mut self, watcher: &Watcher) -> anyhow::Result<Vec<String>> {
        let settings = config::in_force()?.signatures;
        let survey = watcher.survey(settings.watch.iter().map(|root| root.0.as_path()));
        let client = Client::connect()?;
        let mut serial = client.status()?.serial;
        // A signer may have been removed, with its records, and trusted again since we last looked.
        let missed_a_state = serial > self.serial + 1;
        let store = TrustStore::of(&client.policy_without_records()?)?;
        let (is_review, are_rules_new) = match &self.reviewed {
            Some((time, old, expiry)) => (
                time.elapsed() > REVIEW || *old != store || *expiry != settings.expiry,
                // Records that were withdrawn may be supported again.
                (&old.entries, &old.crls, expiry)
                    != (&store.entries, &store.crls, &settings.expiry),
            ),
            None => (true, true),
        };

        let is_due = |(path, stamp): &(&PathBuf, &Stamp)| {
            are_rules_new
                || missed_a_state
                || self.stamps.get(*path) != Some(stamp)
                || is_review && self.refusals.contains_key(*path)
        };
        let mut due: Vec<_> = survey
            .files
            .iter()
            .filter(is_due)
            .map(|(path, _)| path.clone())
            .collect();
        let revoked = Revoked::read(&client)?;
        due.retain(|path| !revoked.covers(path) && is_worth_examining(path));
        let is_deleted = |path: &&PathBuf| !survey.files.contains_key(*path) && !path.exists();
        let deleted = self.stamps.keys().filter(is_deleted);
        let deleted = client.records_under(
            &deleted
                .map(|path| path.as_path().into())
                .collect::<Vec<_>>(),
        )?;
        let is_sweep = is_review && settings.expiry == Expiry::Withdraw;

        if is_sweep || !due.is_empty() || !deleted.is_empty() {
            let files = examiner::examine_all(&due, &store.anchors(), &ProgressBar::hidden());
            let (summary, (withdrawn, verdicts)) =
                session::change(&ChangeArgs::by(Initiator::Watcher), |session| {
                    let withdrawn = is_sweep.then(|| session.withdraw_unsupported());
                    for record in &deleted {
                        session.forget(&record.path);
                    }
                    Ok((withdrawn, session.admit(&files, false)))
                })?;
            serial += u64::from(summary.changed);
            for (record, fault) in withdrawn.unwrap_or_default() {
                warn(format_args!("withdrew {}: {fault}", record.path));
            }
            self.log(due.into_iter().zip(verdicts));
        }
        self.refusals
            .retain(|path, _| survey.files.contains_key(path));
        (self.stamps, self.serial) = (survey.files, serial);
        if is_review {
            self.reviewed = Some((Instant::now(), store, settings.expiry));
        }
        Ok(survey.problems)
    }

    fn log(&mut self, verdicts: impl Iterator<Item = (PathBuf, Verdict)>) {
        let mut refused = 0;
        for (path, verdict) in verdicts {
            let shown = RawPath::from(path.as_path());
            let earlier = self.refusals.remove(&path);
            match verdict {
                Verdict::New(signature) => {
                    let software = signature.claims.id.as_deref().unwrap_or("no software ID");
                    let signer = &signature.credentials.signer.leaf;
                    warn(format_args!(
                        "enrolled {shown} ({software}), signed by {signer}"
                    ));
                }
                Verdict::Unchanged => {}
                Verdict::Refused(reason) => {
                    if earlier.as_ref() != Some(&reason) {
                        refused += 1;
                        if refused <= MAX_LOGGED {
                            warn(format_args!("left out {shown}: {reason}"));
                        }
                    }
                    self.refusals.insert(path, reason);
                }
            }
        }
        if refused > MAX_LOGGED {
            warn(format_args!("left out {} more", refused - MAX_LOGGED));
        }
    }
}
