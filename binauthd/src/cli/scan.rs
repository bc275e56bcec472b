//! `binauth scan`.

use std::path::PathBuf;

use binauth_host::{config, filesystems::Filesystems, inspect};
use binauth_policy::{Digest, RawPath, Reason, text::counted};
use binauth_service::control::{Client, Verdict};
use binauth_sources::{Skipped, tree};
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
