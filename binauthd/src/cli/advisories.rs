//! `binauth advisories`.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fmt,
    path::PathBuf,
};

use anyhow::ensure;
use serde::Serialize;

use super::{
    change::{self, ChangeArgs},
    exit::Outcome,
    output::{Output, warn},
};
use crate::{
    control::Client,
    host::running::running,
    policy::{Edit, RawPath, Record, State},
    software::{
        advisory::{Finding, Matcher},
        distribution::Distribution,
        package::SOURCE_PACKAGE,
    },
    sources::{dpkg, osv},
    text::{Escaped, counted},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Advisories {
    /// OSV records: JSON files, directories of them, or zip archives
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// The distribution's release, such as 12 [default: this host's]
    #[arg(long)]
    release: Option<String>,
    /// Only advisories that name a fixed version
    #[arg(long)]
    fixable: bool,
    /// Withdraw the records of the affected software
    #[arg(long)]
    revoke: bool,
    #[command(flatten)]
    change: ChangeArgs,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    finding: Finding,
    files: usize,
    running: Vec<Running>,
}

#[derive(Serialize)]
struct Running {
    #[serde(flatten)]
    path: RawPath,
    pids: BTreeSet<i32>,
}

impl Advisories {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let mut records = Client::connect()?.records()?;
        // They stay, or the package could be neither upgraded nor removed.
        records.retain(|record| !record.path.as_path().starts_with(dpkg::DIRECTORY));
        let software: HashSet<_> = records.iter().map(|record| &*record.origin).collect();
        let release = self
            .release
            .as_ref()
            .unwrap_or(&Distribution::of_host().release);
        let mut matcher = Matcher::new(software.into_iter(), release);
        let skipped = osv::read(&self.files, &mut |advisory| matcher.consider(&advisory))?;
        for file in &skipped {
            warn(format_args!("skipped {}: {}", file.path, file.reason));
        }
        ensure!(matcher.read > 0, "no OSV record could be read");
        if matcher.foreign > 0 {
            warn(format_args!(
                "passed over {} of other ecosystems",
                counted(matcher.foreign, "record")
            ));
        }
        let findings = (matcher.findings.into_values())
            .filter(|finding| !self.fixable || finding.fixed.is_some());
        let reports = reports(findings.collect(), &records);
        let affected: HashSet<_> = reports.iter().map(|report| &report.finding.id).collect();
        if !(self.revoke && output.json) {
            reports
                .iter()
                .try_for_each(|report| output.item(report, report))?;
        }
        let (read, count) = (
            counted(matcher.read, "OSV record"),
            counted(affected.len(), "package"),
        );
        output.prose(format_args!("Read {read}: {count} affected."))?;
        if !self.revoke {
            return Ok(Outcome::success_if(
                reports.is_empty() && skipped.is_empty(),
            ));
        }
        let edits = withdrawals(&records, &affected);
        change::submit(edits, self.change, output)?;
        Ok(Outcome::success_if(skipped.is_empty()))
    }
}

/// Removes the affected records, and any that no package made for the same file, which would keep
/// it running. An unaffected package that ships the file unchanged keeps its record.
fn withdrawals(records: &[Record], affected: &HashSet<&String>) -> Vec<Edit> {
    let live = || {
        records
            .iter()
            .filter(|record| record.state != State::Retired)
    };
    let is_affected = |record: &Record| affected.contains(&record.origin.id);
    let files: HashSet<_> = live()
        .filter(|record| is_affected(record))
        .map(|record| (&record.path, record.sha256))
        .collect();
    let is_duplicate = |record: &Record| {
        files.contains(&(&record.path, record.sha256))
            && !record.origin.attributes.contains_key(SOURCE_PACKAGE)
    };
    (live().filter(|record| is_affected(record) || is_duplicate(record)))
        .cloned()
        .map(Edit::Remove)
        .collect()
}

/// Adds each finding's files. A version that was replaced counts only while it still runs.
fn reports(findings: Vec<Finding>, records: &[Record]) -> Vec<Report> {
    let ids: HashSet<_> = findings.iter().map(|finding| &finding.id).collect();
    let affected = Vec::from_iter(
        records
            .iter()
            .filter(|record| ids.contains(&record.origin.id)),
    );
    let mut enrolled = HashMap::<_, HashSet<_>>::new();
    for record in affected
        .iter()
        .filter(|record| record.state != State::Retired)
    {
        enrolled
            .entry(&record.origin.id)
            .or_default()
            .insert(&record.path);
    }
    let mut processes = HashMap::<_, BTreeMap<_, BTreeSet<_>>>::new();
    for (record, pid) in running(&affected) {
        processes
            .entry(&record.origin.id)
            .or_default()
            .entry(&record.path)
            .or_default()
            .insert(pid);
    }
    let reports = findings.into_iter().map(|finding| Report {
        files: enrolled.get(&finding.id).map_or(0, HashSet::len),
        running: (processes.get(&finding.id).into_iter().flatten())
            .map(|(&path, pids)| Running {
                path: path.clone(),
                pids: pids.clone(),
            })
            .collect(),
        finding,
    });
    reports
        .filter(|report| report.files > 0 || !report.running.is_empty())
        .collect()
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Finding {
            advisory,
            summary,
            id,
            fixed,
            ..
        } = &self.finding;
        let fix = fixed
            .as_ref()
            .map_or("no fix".into(), |version| format!("fixed in {version}"));
        let line = format!("{advisory}  {id}  {fix}  {summary}");
        write!(out, "{}", Escaped(line.trim_end().as_bytes()))?;
        for Running { path, pids } in &self.running {
            write!(out, "\n  running: {path}, pid")?;
            pids.iter().try_for_each(|pid| write!(out, " {pid}"))?;
        }
        Ok(())
    }
}
