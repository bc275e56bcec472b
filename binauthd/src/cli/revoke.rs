//! `binauth revoke`.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, HashMap, HashSet},
    path::PathBuf,
};

use binauth_host::{filesystems::host_mounts, inspect, processes};
use binauth_policy::{Digest, Edit, RawPath, Record, revocation, software::Purl};
use binauth_service::control::{Client, protocol::Summary};
use binauth_sources::installed;
use binauth_trust::signed_record;
use rustix::process::{Pid, Signal, kill_process};
use serde::Serialize;

use super::{
    change::{self, ChangeArgs},
    exit::Outcome,
    output::{Output, warn},
    revoked::Revoked,
    selection::{Selection, belongs_to, select},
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
    /// Lift the ban on --digest, or let upgrades enrol these paths again
    #[arg(long, conflicts_with_all = ["id", "kill"])]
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
        if self.undo {
            return self.lift(&client, output);
        }
        let (records, lasting) = self.select(&client)?;
        let bans = self.digest;
        let mut edits: Vec<_> = records.iter().cloned().map(Edit::Remove).collect();
        edits.extend(bans.iter().copied().map(Edit::Ban));
        for path in &lasting {
            edits.push(revocation::revoke(path)?);
        }
        let summary = change::apply(edits, &self.change)?;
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

    /// The records to withdraw, and the paths among them that something would enrol again.
    fn select(&self, client: &Client) -> anyhow::Result<(Vec<Record>, Vec<RawPath>)> {
        if self.paths.is_empty() && self.id.is_none() {
            return Ok(Default::default());
        }
        let Selection {
            mut records,
            matched,
            unmatched,
        } = select(client, &self.paths)?;
        for path in unmatched {
            warn(format_args!("{path} has no record"));
        }
        records.retain(belongs_to(self.id.as_ref()));
        if let Some(id) = self.id.as_ref().filter(|_| records.is_empty()) {
            warn(format_args!("{id} has no record"));
        }
        // A packaged file that was enrolled by hand has a record that names no package. A database
        // that cannot be read must not stop a revocation, so every file then counts as packaged.
        let owned = LazyCell::new(|| installed::owned_paths().ok());
        let renewable = records
            .iter()
            .filter(|record| {
                record.origin.is_package()
                    || record.origin.source == signed_record::SOURCE
                    || (owned.as_ref()).is_none_or(|paths| paths.contains(record.path.as_path()))
            })
            .map(|record| &record.path);
        let holds_renewable = |path: &RawPath| {
            renewable
                .clone()
                .any(|file| file.as_path().starts_with(path))
        };
        let lasting = match (&self.id, self.paths.is_empty()) {
            (None, _) => matched.into_iter().filter(holds_renewable).collect(),
            (Some(_), false) => renewable.cloned().collect(),
            // The next version is what mends a withdrawn one.
            (Some(_), true) => vec![],
        };
        Ok((records, lasting))
    }

    fn lift(self, client: &Client, output: Output) -> anyhow::Result<Outcome> {
        let mut edits = Revoked::read(client)?.lift(&self.paths)?;
        let lifts_paths = !edits.is_empty();
        edits.extend(self.digest.into_iter().map(Edit::Unban));
        let summary = change::apply(edits, &self.change)?;
        let revocation = Revocation {
            summary,
            running: vec![],
        };
        if output.json {
            output.item(&revocation, "")?;
        } else if lifts_paths {
            let done = "Lifted. The next upgrade enrols the files again, and so does `binauth enroll --packages`.";
            change::report_as(&revocation.summary, "lift the revocation", done, output)?;
        } else {
            change::report(&revocation.summary, output)?;
        }
        Ok(Outcome::Success)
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

pub(super) fn end(pid: i32) -> bool {
    // The kernel ignores the signal for init, and reports success.
    let process = Pid::from_raw(pid).filter(|process| !process.is_init());
    process.is_some_and(|process| kill_process(process, Signal::KILL).is_ok())
}
