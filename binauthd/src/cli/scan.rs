//! `binauth scan`.

use std::{
    collections::{BTreeSet, HashSet},
    path::PathBuf,
};

use binauth_host::{config, filesystems::Filesystems, inspect, scan_file};
use binauth_policy::{Digest, Policy, RawPath, Reason, Record, State, text::counted};
use binauth_service::control::{Client, Verdict};
use binauth_sources::{Skipped, contents, tree};
use rayon::prelude::*;
use serde::Serialize;

use super::{
    exit::Outcome,
    output::{Output, progress, warn},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Scan {
    /// Files and directories to search; by default, every local filesystem
    paths: Vec<PathBuf>,
}

#[derive(Serialize)]
struct Refused {
    verdict: Verdict,
    reason: Reason,
    #[serde(flatten)]
    path: RawPath,
    sha256: Digest,
    size: u64,
}

impl Scan {
    pub(crate) fn run(mut self, output: Output) -> anyhow::Result<Outcome> {
        let client = Client::connect()?;
        let (policy, enforcing) = (client.policy()?, client.status()?.mode == "enforce");
        let filesystems = Filesystems::read(&config::in_force()?)?;
        let named = !self.paths.is_empty();
        if !named {
            let local = filesystems
                .mounts
                .iter()
                // Overlays are mostly containers, whose files are judged by their images.
                .filter(|mount| filesystems.is_local(mount.device) && mount.kind != "overlay");
            self.paths = local
                .map(|mount| mount.point.clone())
                .filter(|point| point.is_dir())
                .collect();
        }
        let (files, mut skipped) = tree::runnable_files(&self.paths, |_| true);
        let bar = progress("Scanning");
        bar.set_length(files.len() as u64);
        let read = |path: &PathBuf| inspect::facts(path, &filesystems.mounts, inspect::sha256);
        let facts: Vec<_> = files.par_iter().map(read).inspect(|_| bar.inc(1)).collect();
        drop(bar);
        let mut refused = 0;
        for (path, facts) in files.iter().zip(facts) {
            let Ok(facts) =
                facts.inspect_err(|error| skipped.push(Skipped::unreadable(path, error)))
            else {
                continue;
            };
            let reason = filesystems.view(&policy).assess(&facts).reason;
            if reason != Reason::Enrolled {
                let verdict = Verdict::new(reason, enforcing);
                let found = Refused {
                    verdict,
                    reason,
                    path: path.as_path().into(),
                    sha256: facts.sha256,
                    size: facts.size,
                };
                output.item(&found, format_args!("{}: {reason}", found.path))?;
                refused += 1;
            }
        }
        for member in unenrolled_members(&policy, &self.paths, &mut skipped) {
            let found = Refused {
                verdict: Verdict::new(Reason::NotEnrolled, enforcing),
                reason: Reason::NotEnrolled,
                path: member.path,
                sha256: member.sha256,
                size: member.size.unwrap_or_default(),
            };
            output.item(&found, format_args!("{}: {}", found.path, found.reason))?;
            refused += 1;
        }
        skipped
            .iter()
            .for_each(|item| warn(format_args!("skipped {}: {}", item.path, item.reason)));
        anyhow::ensure!(
            !named || skipped.is_empty() || !files.is_empty(),
            "nothing could be scanned"
        );
        output.prose(format_args!(
            "Scanned {}: {refused} would be refused.",
            counted(files.len(), "code file")
        ))?;
        Ok(Outcome::success_if(refused == 0 && skipped.is_empty()))
    }
}

/// The native code that enrolled archives would unpack and that has no record, as with a jar that a
/// package or a list brought.
fn unenrolled_members(
    policy: &Policy,
    paths: &[PathBuf],
    skipped: &mut Vec<Skipped>,
) -> Vec<Record> {
    let roots: Vec<_> = paths.iter().flat_map(|path| path.canonicalize()).collect();
    let current = || policy.records().filter(|it| it.state == State::Current);
    let anywhere = current().filter(|record| record.any_location);
    let anywhere: HashSet<_> = anywhere.map(|record| record.sha256).collect();
    let enrolled: Vec<_> = current()
        .filter(|record| {
            roots
                .iter()
                .any(|root| record.path.as_path().starts_with(root))
        })
        // Looking into every packaged program would double the time.
        .filter(|record| !record.origin.is_package() || is_jar(record))
        .collect();
    let listed: Vec<_> = enrolled
        .par_iter()
        .map(|it| contents::members(it))
        .collect();
    let mut members = BTreeSet::new();
    for (archive, listed) in enrolled.iter().zip(listed) {
        let path = archive.path.as_path();
        match listed {
            Ok(listed) => members.extend(listed),
            // `verify` names the files that have changed.
            Err(_) if scan_file::measure(path).is_ok_and(|now| now.0 != archive.sha256) => {}
            Err(error) => skipped.push(Skipped::new(&path.join("*"), format!("{error:#}"))),
        }
    }
    let is_refused = |member: &Record| !is_jar(member) && !anywhere.contains(&member.sha256);
    members.into_iter().filter(is_refused).collect()
}

fn is_jar(record: &Record) -> bool {
    let suffix = record.path.as_path().extension().unwrap_or_default();
    ["jar", "war", "ear"]
        .iter()
        .any(|it| suffix.eq_ignore_ascii_case(it))
}
