//! `binauth explain`.

use std::{
    fs,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use binauth_host::{
    accounts,
    containers::{Container, Containers, open_in_container, root_device},
    dependencies::{self, Dependency, Role},
    inspect,
};
use binauth_policy::{
    Digest, Name, Privileges, RawPath, Reason,
    text::{Escaped, counted, quoted},
};
use binauth_service::control::{
    Client, EventFilter, Verdict,
    protocol::{Explanation, OpenFile, Request, Setting},
};
use binauth_service::history::Entry;
use jiff::Timestamp;
use serde::Serialize;

use super::{
    advice::{FOR_INSTALLERS, advice},
    exit::{Outcome, Stop},
    history,
    output::{Output, warn},
    selection::resolve,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Explain {
    /// A program, library or script; a bare name is also looked for in PATH
    path: PathBuf,
    /// For this user, by name or number, instead of you
    #[arg(long)]
    user: Option<String>,
    /// Under this profile instead of yours
    #[arg(long, value_name = "NAME")]
    profile: Option<Name>,
    /// In this running container, by name or ID
    #[arg(long, value_name = "NAME")]
    container: Option<String>,
}

/// Asks the daemon on behalf of one user and profile.
struct Inquiry {
    client: Client,
    user: Option<(u32, Vec<u32>)>,
    profile: Option<Name>,
    /// One of its processes.
    container: Option<i32>,
}

/// The verdict on one file.
#[derive(Clone, Serialize)]
struct Finding {
    verdict: Verdict,
    reason: Reason,
    #[serde(flatten)]
    path: RawPath,
    role: Role,
    profile: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    allowed_under: Option<Name>,
    sha256: Digest,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    why: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<Entry>,
    #[serde(skip)]
    setting: Setting,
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
            let is_bare_name = self.path.components().count() == 1;
            if is_bare_name {
                dependencies::which(self.path.as_os_str())
            } else {
                None
            }
        };
        let container = self.container.as_deref().map(process_of).transpose()?;
        let path = match container {
            Some(_) => self.path.clone(),
            None => fs::canonicalize(&self.path)
                .or_else(|error| in_path().map_or(Err(error), fs::canonicalize))
                .inspect_err(|_| tell_of_refusal(&self.path))
                .with_context(|| format!("cannot read {}", RawPath::from(self.path.as_path())))?,
        };
        let uid = self.user.as_deref().map(accounts::user).transpose();
        let uid = uid.map_err(|error| Stop::Usage(format!("{error:#}")))?;
        let inquiry = Inquiry {
            client: Client::connect()?,
            user: uid.map(|uid| (uid, accounts::groups_of(uid))),
            profile: self.profile,
            container,
        };
        let own = examine(
            &inquiry,
            &Dependency {
                path: path.clone(),
                role: Role::File,
            },
        )?;
        let mut needs = Vec::new();
        // A container's libraries are its own, not those that the host's loader would find.
        let is_on_host =
            container.is_none() && matches!(own.setting, Setting::Host | Setting::Workspace);
        let roots = is_on_host.then_some(path);
        for dependency in dependencies::closure(roots).iter().skip(1) {
            needs.extend(
                examine(&inquiry, dependency).inspect_err(|error| warn(format_args!("{error:#}"))),
            );
        }
        let is_refused = |finding: &&Finding| finding.verdict != Verdict::Allowed;
        let overall = match needs.iter().find(is_refused) {
            Some(blocker) if own.verdict == Verdict::Allowed => Finding {
                verdict: blocker.verdict,
                reason: blocker.reason,
                why: format!(
                    "It is enrolled, but needs {}, which is refused.",
                    blocker.path
                ),
                fix: blocker.fix.clone(),
                ..own
            },
            _ => own,
        };
        let mut text = describe(&overall);
        for finding in needs.iter().filter(is_refused) {
            text += &format!("\n{}", describe(finding));
        }
        if !needs.is_empty() && overall.verdict == Verdict::Allowed {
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

/// A process of the running container that has this name, or an ID that starts with it.
fn process_of(name: &str) -> anyhow::Result<i32> {
    let mut running = Containers::default().running();
    let is_named = |it: &Container| {
        it.name.as_deref() == Some(name)
            || it.id == name
            || it.pod.as_deref() == Some(name) && it.name.is_some()
    };
    let has_exact = running.iter().any(|(it, _)| is_named(it));
    running.retain(|(it, _)| {
        if has_exact {
            is_named(it)
        } else {
            it.id.starts_with(name)
        }
    });
    match &running[..] {
        [] => bail!("no running container is called {}", quoted(name)),
        [(_, pids)] => {
            let inside = pids.iter().find(|&&pid| root_device(pid).is_some());
            inside
                .or(pids.first())
                .copied()
                .context("the container has ended")
        }
        several => {
            let ids: Vec<_> = several
                .iter()
                .map(|(it, _)| format!("{:.12}", it.id))
                .collect();
            bail!(
                "several containers are called {}; give one of the IDs {}",
                quoted(name),
                ids.join(", ")
            )
        }
    }
}

/// An installer deletes its helpers, also the one that was refused.
fn tell_of_refusal(gone: &Path) {
    let events = Client::connect().and_then(|client| client.events(EventFilter::default()));
    let path = std::path::absolute(gone).map(|path| RawPath::from(resolve(&path)));
    if let (Ok(events), Ok(path)) = (events, path)
        && let Some(event) = events.iter().rfind(|event| event.path == path)
    {
        warn(format_args!(
            "{path} was {} ({}) to {}, and has gone since. {FOR_INSTALLERS}",
            event.verdict,
            event.reason,
            Escaped(event.exe.as_bytes()),
        ));
    }
}

fn describe(
    Finding {
        path,
        verdict,
        reason,
        why,
        fix,
        until,
        change,
        ..
    }: &Finding,
) -> String {
    let fix = fix
        .as_ref()
        .map(|fix| format!("\n  To allow it: {fix}"))
        .unwrap_or_default();
    let until = until.map(|until| format!("\n  Its record ends at {until:.0}."));
    let change = change.as_ref().map(|change| {
        format!(
            "\n  The record is from change {}",
            history::describe(change, "    ")
        )
    });
    let past: String = until.into_iter().chain(change).collect();
    format!("{path}: {verdict} ({reason})\n  {why}{past}{fix}")
}

fn examine(inquiry: &Inquiry, Dependency { path, role }: &Dependency) -> anyhow::Result<Finding> {
    let is_library = !matches!(role, Role::File | Role::Interpreter);
    let own_uid = rustix::process::getuid().as_raw();
    let uid = inquiry.user.as_ref().map_or(own_uid, |user| user.0);
    let read = || {
        let open = match inquiry.container {
            Some(pid) => open_in_container(pid, path)?,
            None => inspect::open_regular(path)?,
        };
        let (sha256, size) = Digest::read(&open)?;
        std::io::Result::Ok((
            OpenFile {
                descriptor: open.as_raw_fd(),
                sha256,
                size,
                privileges: if is_library {
                    Privileges::default()
                } else {
                    inspect::privileges_for(&open, uid)?
                },
                user: inquiry.user.clone(),
                profile: inquiry.profile.clone(),
                is_library,
                container: inquiry.container,
                wants_history: *role == Role::File,
            },
            open,
        ))
    };
    let (description, open) =
        read().with_context(|| format!("cannot read {}", RawPath::from(path.as_path())))?;
    let sha256 = description.sha256;
    let explanation: Explanation = inquiry.client.ask(&Request::Explain(description))?;
    let (mut why, fix) = advice(path, sha256, &explanation);
    let allowed = explanation
        .record
        .as_ref()
        .and_then(|record| record.privileges);
    if let (Reason::Enrolled, Some(allowed)) = (explanation.reason, allowed)
        && !inspect::privileges(&open)?.are_within(allowed)
    {
        why +=
            " It has gained a set-ID bit or a capability, and is refused where that takes effect.";
    }
    let Explanation {
        verdict,
        reason,
        record,
        profile,
        allowed_under,
        setting,
        change,
        ..
    } = explanation;
    let until = record.as_ref().and_then(|record| record.scope().until);
    let id = record.map(|record| record.origin.id.clone());
    Ok(Finding {
        verdict,
        reason,
        path: path.as_path().into(),
        role: *role,
        profile,
        allowed_under,
        setting,
        sha256,
        id,
        why,
        fix,
        until,
        change,
    })
}
