//! What `binauth advisories` prints of a finding.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fmt,
};

use binauth_host::running::running;
use binauth_policy::{RawPath, Record, State, software::advisory::Finding, text::Escaped};
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Report {
    #[serde(flatten)]
    pub(super) finding: Finding,
    files: usize,
    running: Vec<Running>,
}

#[derive(Serialize)]
struct Running {
    #[serde(flatten)]
    path: RawPath,
    pids: BTreeSet<i32>,
}

/// Adds each finding's files. A version that was replaced counts only while it still runs.
pub(super) fn reports(findings: Vec<Finding>, records: &[Record]) -> Vec<Report> {
    let ids: HashSet<_> = findings.iter().map(|finding| &*finding.id).collect();
    let affected: Vec<_> = records
        .iter()
        .filter(|record| record.origin.ids().any(|id| ids.contains(id)))
        .collect();
    let mut enrolled = HashMap::<_, HashSet<_>>::new();
    for record in affected
        .iter()
        .filter(|record| record.state != State::Retired)
    {
        for id in record.origin.ids() {
            enrolled.entry(id).or_default().insert(&record.path);
        }
    }
    let mut processes = HashMap::<_, BTreeMap<_, BTreeSet<_>>>::new();
    for (record, pid) in running(&affected) {
        for id in record.origin.ids() {
            let paths = processes.entry(id).or_default();
            paths.entry(&record.path).or_default().insert(pid);
        }
    }
    let reports = findings.into_iter().map(|finding| Report {
        files: enrolled.get(&*finding.id).map_or(0, HashSet::len),
        running: processes
            .get(&*finding.id)
            .into_iter()
            .flatten()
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
            aliases,
            upstream,
            summary,
            id,
            fixed,
        } = &self.finding;
        let fix = fixed
            .as_ref()
            .map_or("no fix".into(), |version| format!("fixed in {version}"));
        let line = format!("{advisory}  {id}  {fix}  {summary}");
        write!(out, "{}", Escaped(line.trim_end().as_bytes()))?;
        let others: BTreeSet<_> = upstream.iter().chain(aliases).map(String::as_str).collect();
        if !others.is_empty() {
            let others = others.into_iter().collect::<Vec<_>>().join(", ");
            write!(out, "\n  about: {}", Escaped(others.as_bytes()))?;
        }
        for Running { path, pids } in &self.running {
            write!(out, "\n  running: {path}, pid")?;
            pids.iter().try_for_each(|pid| write!(out, " {pid}"))?;
        }
        Ok(())
    }
}
