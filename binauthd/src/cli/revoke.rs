//! `binauth revoke`.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::PathBuf,
};

use binauth_host::{filesystems::host_mounts, inspect, processes};
use binauth_policy::{Digest, Edit, RawPath, Record, software::Purl};
use binauth_service::control::{Client, protocol::Summary};
use rustix::process::{Pid, Signal, kill_process};
use serde::Serialize;

use super::{
    change::{self, ChangeArgs},
    exit::Outcome,
    output::{Output, warn},
    selection::{narrow, select},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Revoke {
    /// Enrolled files, and directories that hold some
    #[arg(required_unless_present_any = ["digest", "id"])]
    paths: Vec<PathBuf>,
    /// The records of this software, with or without a version; with paths, only among those
    #[arg(long, value_name = "PURL")]
    id: Option<Purl>,
    /// Ban the content with this SHA-256 everywhere, whatever enrols it later
    #[arg(long, value_name = "HEX")]
    digest: Vec<Digest>,
    /// Lift the ban on --digest
    #[arg(long, requires = "digest", conflicts_with_all = ["paths", "id", "kill"])]
    undo: bool,
    /// End the processes that still run what is revoked
    #[arg(long)]
    kill: bool,
    #[command(flatten)]
    change: ChangeArgs,
}

#[derive(Serialize)]
struct Revocation {
    #[serde(flatten)]
    summary: Summary,
    running: Vec<Running>,
}

#[derive(Serialize)]
struct Running {
    pid: i32,
    #[serde(flatten)]
    path: RawPath,
    killed: bool,
}

impl Revoke {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let client = Client::connect()?;
        let mut records = vec![];
        if !self.paths.is_empty() || self.id.is_some() {
            let selection = select(&client, &self.paths)?;
            selection
                .unmatched
                .iter()
                .for_each(|path| warn(format_args!("{path} has no record")));
            records = selection.records;
            narrow(&mut records, self.id.as_ref());
            if records.is_empty()
                && let Some(id) = &self.id
            {
                warn(format_args!("{id} has no record"));
            }
        }
        let (bans, lifted) = if self.undo {
            (vec![], self.digest)
        } else {
            (self.digest, vec![])
        };
        let edits = records
            .iter()
            .cloned()
            .map(Edit::Remove)
            .chain(bans.iter().copied().map(Edit::Ban))
            .chain(lifted.into_iter().map(Edit::Unban));
        let summary = change::apply(edits.collect(), self.change)?;
        let kill = self.kill && !self.change.dry_run;
        let running: Vec<_> = still_running(&records, &bans)?
            .into_iter()
            .map(|(pid, path)| Running {
                killed: kill && end(pid),
                pid,
                path,
            })
            .collect();
        let all_ended = !kill || running.iter().all(|process| process.killed);
        if output.json {
            output.item(&Revocation { summary, running }, "")?;
        } else {
            change::report(&summary, output)?;
            for Running { pid, path, killed } in running {
                output.prose(if killed {
                    format!("Killed process {pid}, which ran {path}.")
                } else {
                    format!(
                        "Process {pid} ({}) still runs {path}.",
                        processes::program(pid)
                    )
                })?;
            }
        }
        Ok(Outcome::success_if(all_ended))
    }
}

/// The processes that run a file of these records, or this content, each with one such file.
pub(crate) fn still_running(
    records: &[Record],
    digests: &[Digest],
) -> anyhow::Result<BTreeMap<i32, RawPath>> {
    let mounts = host_mounts()?;
    let paths: HashSet<_> = records.iter().map(|record| &record.path).collect();
    let anywhere = records
        .iter()
        .filter(|record| record.any_location)
        .map(|record| record.sha256);
    let digests: HashSet<_> = digests.iter().copied().chain(anywhere).collect();
    let has_digest = |path: &std::path::Path| {
        !digests.is_empty()
            && inspect::open_regular(path)
                .and_then(|open| inspect::sha256(&open))
                .is_ok_and(|digest| digests.contains(&digest))
    };
    let (mut running, mut hashed) = (BTreeMap::new(), HashMap::new());
    for mapping in processes::mappings() {
        // A container has files of its own at the same paths.
        let is_recorded = paths.contains(&mapping.path)
            && mounts
                .place_of(mapping.path.as_path())
                .is_some_and(|place| place.device == mapping.device);
        let file = (mapping.device, mapping.inode, mapping.path.clone());
        if is_recorded
            || *hashed
                .entry(file)
                .or_insert_with(|| has_digest(&mapping.link))
        {
            running.insert(mapping.pid, mapping.path);
        }
    }
    for (pid, script) in processes::scripts() {
        if paths.contains(&RawPath::from(script.as_path())) || has_digest(&script) {
            running.insert(pid, script.into());
        }
    }
    running.remove(&(std::process::id() as i32));
    Ok(running)
}

fn end(pid: i32) -> bool {
    // The kernel ignores the signal for init, and reports success.
    let process = Pid::from_raw(pid).filter(|process| !process.is_init());
    process.is_some_and(|process| kill_process(process, Signal::KILL).is_ok())
}
