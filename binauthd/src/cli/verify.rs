//! `binauth verify`.

use std::{io, path::PathBuf};

use binauth_host::inspect;
use binauth_policy::{Digest, RawPath, Reason, Record, State, text::counted};
use binauth_service::control::Client;
use rayon::prelude::*;
use serde::Serialize;

use super::{
    exit::Outcome,
    output::{Output, progress},
    selection::select,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Verify {
    /// Only the records at or below these paths
    paths: Vec<PathBuf>,
}

#[derive(Serialize)]
struct Finding {
    #[serde(flatten)]
    path: RawPath,
    ok: bool,
    /// One of the kernel's reasons, `missing` or `unreadable`.
    reason: String,
    /// Of the file as it is now.
    #[serde(skip_serializing_if = "Option::is_none")]
    sha256: Option<Digest>,
}

impl Finding {
    fn new(path: RawPath, reason: Reason, sha256: Option<Digest>) -> Self {
        Self {
            path,
            ok: reason == Reason::Enrolled,
            reason: reason.to_string(),
            sha256,
        }
    }
}

impl Verify {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let client = Client::connect()?;
        let (mut selection, bans) = (select(&client, &self.paths)?, client.bans()?);
        selection.records.retain(|record| {
            record.state != State::Retired && !record.path.is_empty() && !record.is_member()
        });
        let by_path: Vec<_> = selection
            .records
            .chunk_by(|a, b| a.path == b.path)
            .collect();
        let bar = progress("Verifying");
        bar.set_length(by_path.len() as u64);
        let examined = by_path
            .into_par_iter()
            .inspect(|_| bar.inc(1))
            .filter_map(|records| examine(records, &bans));
        let mut findings: Vec<_> = examined.collect();
        drop(bar);
        findings.extend(
            selection
                .unmatched
                .into_iter()
                .map(|path| Finding::new(path, Reason::NotEnrolled, None)),
        );
        for finding in findings.iter().filter(|finding| output.json || !finding.ok) {
            output.item(
                finding,
                format_args!("{}: {}", finding.path, finding.reason),
            )?;
        }
        let good = findings.iter().filter(|finding| finding.ok).count();
        output.prose(format_args!(
            "Verified {}: {good} as enrolled.",
            counted(findings.len(), "file")
        ))?;
        Ok(Outcome::success_if(good == findings.len()))
    }
}

/// Holds a file against the records of its path.
fn examine(records: &[Record], bans: &[Digest]) -> Option<Finding> {
    let path = records.first()?.path.clone();
    let read = inspect::open_regular(path.as_path())
        .and_then(|open| Ok((inspect::sha256(&open)?, inspect::privileges(&open)?)));
    let (sha256, privileges) = match read {
        Ok(facts) => facts,
        Err(error) => {
            let is_missing = error.kind() == io::ErrorKind::NotFound;
            // A missing file is no fault where no record says that it should be there.
            if is_missing
                && records
                    .iter()
                    .all(|record| record.any_location || record.state == State::Pending)
            {
                return None;
            }
            let reason = if is_missing { "missing" } else { "unreadable" }.into();
            return Some(Finding {
                path,
                ok: false,
                reason,
                sha256: None,
            });
        }
    };
    let mut matching = records
        .iter()
        .filter(|record| record.sha256 == sha256)
        .peekable();
    let allows = |record: &Record| {
        record
            .privileges
            .is_none_or(|allowed| privileges.are_within(allowed))
    };
    let reason = if matching.peek().is_none() {
        Reason::Modified
    } else if bans.contains(&sha256) {
        Reason::Revoked
    } else if matching.any(allows) {
        Reason::Enrolled
    } else {
        Reason::GainedPrivilege
    };
    Some(Finding::new(path, reason, Some(sha256)))
}
