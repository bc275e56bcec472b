//! `binauth explain`.

use std::{
    fs,
    os::{fd::AsRawFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

use anyhow::Context;
use serde::Serialize;

use super::{
    exit::Outcome,
    output::{Output, warn},
};
use crate::{
    control::{
        Client, Verdict,
        protocol::{Explanation, OpenFile, Request},
    },
    host::{
        dependencies::{self, Dependency, Role},
        file,
        filesystems::host_mounts,
    },
    policy::{Digest, RawPath, Reason, Record},
    text::{Escaped, counted, shell_word},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Explain {
    /// A program, library or script; a bare name is also looked for in PATH
    path: PathBuf,
}

/// The verdict on one file.
#[derive(Clone, Serialize)]
struct Finding {
    verdict: Verdict,
    reason: Reason,
    #[serde(flatten)]
    path: RawPath,
    role: Role,
    sha256: Digest,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    why: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
}

/// The verdict on running a file. If only something that it needs is refused, that is its verdict.
#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    overall: Finding,
    needs: Vec<Finding>,
}

impl Explain {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let in_path = || {
            dependencies::which(self.path.as_os_str())
                .filter(|_| self.path.components().count() == 1)
        };
        let path = fs::canonicalize(&self.path)
            .or_else(|error| in_path().map_or(Err(error), fs::canonicalize))
            .with_context(|| format!("cannot read {}", RawPath::from(self.path.as_path())))?;
        let client = Client::connect()?;
        let own = examine(
            &client,
            &Dependency {
                path: path.clone(),
                role: Role::File,
            },
        )?;
        let mut needs = Vec::new();
        for dependency in dependencies::closure([path]).iter().skip(1) {
            needs.extend(
                examine(&client, dependency).inspect_err(|error| warn(format_args!("{error:#}"))),
            );
        }
        let is_refused = |finding: &&Finding| finding.verdict != Verdict::Allowed;
        let overall = match needs
            .iter()
            .find(is_refused)
            .filter(|_| own.verdict == Verdict::Allowed)
        {
            Some(blocker) => Finding {
                verdict: blocker.verdict,
                reason: blocker.reason,
                why: format!(
                    "It is enrolled, but needs {}, which is refused.",
                    blocker.path
                ),
                fix: blocker.fix.clone(),
                ..own
            },
            None => own,
        };
        let mut text = describe(&overall);
        for finding in needs.iter().filter(is_refused) {
            text += &format!("\n{}", describe(finding));
        }
        if !needs.is_empty() && !needs.iter().any(|finding| is_refused(&finding)) {
            text += &format!(
                "\n  All that it needs is allowed: {}.",
                counted(needs.len(), "file")
            );
        }
        let allowed = overall.verdict == Verdict::Allowed;
        output.item(&Report { overall, needs }, text)?;
        Ok(Outcome::success_if(allowed))
    }
}

fn describe(
    Finding {
        path,
        verdict,
        reason,
        why,
        fix,
        ..
    }: &Finding,
) -> String {
    let fix = fix
        .as_ref()
        .map(|fix| format!("\n  To allow it: {fix}"))
        .unwrap_or_default();
    format!("{path}: {verdict} ({reason})\n  {why}{fix}")
}

fn examine(client: &Client, Dependency { path, role }: &Dependency) -> anyhow::Result<Finding> {
    let read = || {
        let open = file::open_regular(path)?;
        let (sha256, size) = Digest::read(&open)?;
        std::io::Result::Ok((
            OpenFile {
                descriptor: open.as_raw_fd(),
                sha256,
                size,
                privileges: file::privileges(&open)?,
            },
            open,
        ))
    };
    let (description, _kept_open) =
        read().with_context(|| format!("cannot read {}", RawPath::from(path.as_path())))?;
    let sha256 = description.sha256;
    let Explanation {
        verdict,
        reason,
        record,
    } = client.ask(&Request::Explain(description))?;
    let (why, fix) = advice(path, reason, sha256, record.as_ref());
    let id = record.map(|record| record.origin.id.clone());
    Ok(Finding {
        verdict,
        reason,
        path: path.as_path().into(),
        role: *role,
        sha256,
        id,
        why,
        fix,
    })
}

/// What the reason means for this file, and what would change it.
fn advice(
    path: &Path,
    reason: Reason,
    sha256: Digest,
    record: Option<&Record>,
) -> (String, Option<String>) {
    let word = shell_word(path.as_os_str().as_bytes());
    let enrol = Some(format!("binauth enroll {word}"));
    let software = record
        .map(|record| format!(" as {}", Escaped(record.origin.id.as_bytes())))
        .unwrap_or_default();
    match reason {
        Reason::Enrolled => (format!("It is enrolled{software}, and unchanged."), None),
        Reason::Modified => (
            format!("Its path is enrolled{software}, but with other content."),
            enrol,
        ),
        Reason::WrongLocation => {
            let place = record.map_or("another location".into(), |record| record.path.to_string());
            (
                format!("This content is enrolled at {place}, not here."),
                enrol,
            )
        }
        Reason::Revoked => (
            "This content is banned everywhere.".into(),
            Some(format!("binauth revoke --digest {sha256} --undo")),
        ),
        Reason::GainedPrivilege => (
            "It has a set-ID bit or a capability that its record does not allow.".into(),
            enrol,
        ),
        Reason::OpenForWrite => (
            "A process has it open for writing.".into(),
            Some(format!("end that process; `fuser -v {word}` names it")),
        ),
        Reason::UntrustedFilesystem => {
            let mount = host_mounts()
                .ok()
                .and_then(|mounts| mounts.holding(path).cloned());
            let (kind, point) = mount
                .map(|mount| (mount.kind, RawPath::from(mount.point)))
                .unwrap_or_default();
            (
                format!(
                    "It is on a filesystem ({}) whose content can change unseen, or that root did not mount for the whole host.",
                    Escaped(kind.as_bytes())
                ),
                Some(format!(
                    "copy it to a local disk; or add \"{point}\" to uncached_mounts in /etc/binauth/config.toml, \
                     then systemctl reload binauthd && binauth enroll {word}"
                )),
            )
        }
        _ => ("No record has its path or its content.".into(), enrol),
    }
}
