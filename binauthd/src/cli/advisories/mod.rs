//! `binauth advisories`.

mod report;

use std::{collections::HashSet, path::PathBuf};

use anyhow::ensure;
use binauth_host::os_release::distribution;
use binauth_policy::{
    Edit, Origin, Record, State,
    software::{Manager, advisory::Matcher, package::SOURCE_PACKAGE},
    text::{Escaped, counted},
};
use binauth_service::control::Client;
use binauth_sources::{dpkg, installed, osv};

use self::report::reports;
use super::{
    change::{self, ChangeArgs},
    exit::Outcome,
    output::{Output, warn},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Advisories {
    /// OSV records: JSON files, directories of them, or zip archives
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// The distribution's release, such as 12, or all that follows its name in an OSV ecosystem.
    /// May be repeated [default: this host's]
    #[arg(long)]
    release: Vec<String>,
    /// Only advisories that name a fixed version
    #[arg(long)]
    fixable: bool,
    /// Withdraw the records of the affected software
    #[arg(long)]
    revoke: bool,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Advisories {
    pub(crate) fn run(mut self, output: Output) -> anyhow::Result<Outcome> {
        let mut records = Client::connect()?.records()?;
        // Maintainer scripts keep their records, or the package could be neither upgraded nor
        // removed.
        records.retain(|record| !record.path.as_path().starts_with(dpkg::DIRECTORY));
        if self.release.is_empty() {
            self.release.push(distribution().advisory_release());
        }
        let mut matcher = Matcher::new(software(&records)?.iter(), &self.release);
        let skipped = osv::read(&self.files, &mut |advisory| matcher.consider(&advisory))?;
        for file in &skipped {
            warn(format_args!("skipped {}: {}", file.path, file.reason));
        }
        ensure!(matcher.read > 0, "no OSV record could be read");
        let is_complete = report_coverage(&matcher)? && skipped.is_empty();
        let findings = matcher
            .findings
            .into_values()
            .filter(|finding| !self.fixable || finding.fixed.is_some());
        let reports = reports(findings.collect(), &records);
        let affected: HashSet<_> = reports.iter().map(|report| &*report.finding.id).collect();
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
            return Ok(Outcome::success_if(reports.is_empty() && is_complete));
        }
        let edits = withdrawals(&records, &affected);
        change::submit(edits, &self.change, output)?;
        Ok(Outcome::success_if(is_complete))
    }
}

/// What the records say of their software, and what dpkg does: a record that came in a bundle or a
/// list may lack the names of its sources.
fn software(records: &[Record]) -> anyhow::Result<HashSet<Origin>> {
    let origins: HashSet<_> = records.iter().map(|record| &*record.origin).collect();
    let ids: HashSet<_> = origins.iter().map(|origin| &origin.id).collect();
    let mut software: HashSet<_> = origins.iter().copied().cloned().collect();
    if installed::managers().any(|manager| manager == Manager::Dpkg) {
        let known = installed::packages(Manager::Dpkg)?.into_iter();
        let known = known.map(|(package, _)| package.origin(distribution()));
        software.extend(known.filter(|origin| ids.contains(&origin.id)));
    }
    Ok(software)
}

/// Names what could not be checked. Fails if nothing could, and returns whether all of this host's
/// own packages could, unless only registries' records were given.
fn report_coverage(matcher: &Matcher) -> anyhow::Result<bool> {
    let escaped = |text: String| Escaped(text.as_bytes()).to_string();
    if matcher.foreign > 0 {
        let others: Vec<_> = matcher.others.iter().cloned().map(escaped).collect();
        warn(format_args!(
            "passed over {} of other ecosystems and releases, such as {}",
            counted(matcher.foreign, "record"),
            others.join(", ")
        ));
    }
    let (covered, uncovered): (Vec<_>, Vec<_>) = matcher
        .platforms
        .iter()
        .partition(|(_, is_covered)| **is_covered);
    for (platform, _) in &uncovered {
        let platform = escaped(platform.to_string());
        warn(format_args!(
            "no OSV record is about the packages of {platform}"
        ));
    }
    ensure!(
        !matcher.platforms.is_empty(),
        "nothing was checked: no package of a distribution, PyPI, npm, Maven or Go is enrolled"
    );
    ensure!(
        !covered.is_empty(),
        "nothing was checked; give this distribution's records, or another --release"
    );
    for (id, advisory) in &matcher.undecided {
        let text = format!(
            "{advisory} names {id}, but no version that it affects, or none that can be compared"
        );
        warn(escaped(text));
    }
    let host = &distribution().id;
    let [checks_own, lacks_own] = [covered, uncovered].map(|platforms| {
        platforms
            .iter()
            .any(|(platform, _)| platform.is_distribution(host))
    });
    Ok(
        matcher.undecided.is_empty()
            && (checks_own || !lacks_own || !matcher.has_read_distribution),
    )
}

/// Removes the affected records, and any that no package made for the same file, which would keep
/// it running. An unaffected package that ships the file unchanged keeps its record.
fn withdrawals(records: &[Record], affected: &HashSet<&str>) -> Vec<Edit> {
    let live = || {
        records
            .iter()
            .filter(|record| record.state != State::Retired)
    };
    let is_affected = |record: &Record| record.origin.ids().any(|id| affected.contains(id));
    let files: HashSet<_> = live()
        .filter(|record| is_affected(record))
        .map(|record| (&record.path, record.sha256))
        .collect();
    let is_duplicate = |record: &Record| {
        files.contains(&(&record.path, record.sha256))
            && !record.origin.attributes.contains_key(SOURCE_PACKAGE)
    };
    live()
        .filter(|record| is_affected(record) || is_duplicate(record))
        .cloned()
        .map(Edit::Remove)
        .collect()
}
