//! `binauth approve --requests`.

use std::fmt;

use binauth_host::accounts;
use binauth_policy::{
    Edit, Privileges, Record, Scope,
    text::{Escaped, counted},
};
use binauth_service::control::{
    Client, EventFilter,
    protocol::{AccessRequest, Request},
};
use binauth_sources::tree;
use indicatif::ProgressBar;
use serde::Serialize;

use super::{candidate::Obstacle, prompt::ask};
use crate::cli::{
    change::{self, ChangeArgs},
    exit::Outcome,
    output::{Output, warn},
    time,
};

const DEFAULT_SECONDS: u32 = 86_400;

pub(super) struct Review {
    pub(super) filter: EventFilter,
    pub(super) seconds: Option<u32>,
    pub(super) change: ChangeArgs,
    pub(super) output: Output,
}

/// A request, held against the disk and the policy as they are now.
#[derive(Serialize)]
struct Open {
    #[serde(flatten)]
    request: AccessRequest,
    user: String,
    obstacle: Option<Obstacle>,
    #[serde(skip)]
    record: Option<Record>,
}

impl Review {
    pub(super) fn list(&self) -> anyhow::Result<Outcome> {
        let open = self.open(&Client::connect()?)?;
        open.iter()
            .try_for_each(|request| self.output.item(request, request))?;
        self.output.prose(match open.len() {
            0 => "No request awaits an answer.".into(),
            count => format!(
                "{} to review. Repeat this on a terminal, or with --yes or --reject.",
                counted(count, "request")
            ),
        })?;
        Ok(Outcome::success_if(open.is_empty()))
    }

    pub(super) fn reject(&self) -> anyhow::Result<Outcome> {
        let client = Client::connect()?;
        let open = self.open(&client)?;
        open.iter()
            .try_for_each(|request| self.output.item(request, request))?;
        let verb = if self.change.dry_run {
            "Would turn"
        } else {
            "Turned"
        };
        self.output.prose(format_args!(
            "{verb} down {}.",
            counted(open.len(), "request")
        ))?;
        self.close(&client, open.into_iter().map(|open| open.request).collect())?;
        Ok(Outcome::Success)
    }

    /// Each grant is a change of its own, so that the history has who asked, and why.
    pub(super) fn grant(&self, grants_all: bool) -> anyhow::Result<Outcome> {
        let client = Client::connect()?;
        let (open, mut rest, mut is_complete) =
            (self.open(&client)?, grants_all.then_some(true), true);
        if open.is_empty() {
            return self.list();
        }
        for one in open {
            let Some(record) = one.record.clone().filter(|_| one.obstacle.is_none()) else {
                warn(format_args!("left out {one}"));
                is_complete = false;
                continue;
            };
            if rest != Some(false) {
                self.output.prose(&one)?;
            }
            if !rest.map_or_else(|| ask(&mut rest), Ok)? {
                continue;
            }
            let scope = Scope {
                users: [one.request.uid].into(),
                until: Some(time::after(self.seconds.unwrap_or(DEFAULT_SECONDS))),
                ..Scope::default()
            };
            // Nobody is shown a set-ID bit or a capability here, so none is allowed.
            let record = Record {
                scope: Some(scope.into()),
                privileges: Some(Privileges::default()),
                ..record
            };
            let own = self
                .change
                .comment
                .iter()
                .map(|comment| format!("{comment}; "));
            let comment = own
                .chain([format!("{} asked: {}", one.user, one.request.comment)])
                .collect();
            let options = ChangeArgs {
                comment: Some(comment),
                ..self.change.clone()
            };
            change::submit(vec![Edit::Replace(record)], &options, self.output)?;
            self.close(&client, vec![one.request])?;
        }
        Ok(Outcome::success_if(is_complete))
    }

    fn close(&self, client: &Client, requests: Vec<AccessRequest>) -> anyhow::Result<()> {
        if !self.change.dry_run {
            client.list::<()>(&Request::CloseRequests(requests))?;
        }
        Ok(())
    }

    fn open(&self, client: &Client) -> anyhow::Result<Vec<Open>> {
        let EventFilter {
            since, user, paths, ..
        } = &self.filter;
        let mut requests: Vec<AccessRequest> = client.list(&Request::AccessRequests)?;
        requests.retain(|request| {
            since.is_none_or(|since| request.time >= since)
                && user.is_none_or(|uid| request.uid == uid)
                && (paths.is_empty()
                    || paths
                        .iter()
                        .any(|path| request.path.as_path().starts_with(path)))
        });
        let examine = |request: AccessRequest| {
            let found = request
                .path
                .as_path()
                .symlink_metadata()
                .ok()
                .filter(|it| it.is_file());
            // Its owner could have made it too large to hash.
            let has_its_size = found.as_ref().is_some_and(|it| it.len() == request.size);
            let scanned = has_its_size.then(|| {
                tree::scan(
                    &[request.path.as_path().into()],
                    None,
                    &ProgressBar::hidden(),
                )
            });
            let record = scanned.and_then(|it| {
                it.records
                    .into_iter()
                    .find(|record| record.path == request.path)
            });
            let enrolled = client.records_under(std::slice::from_ref(&request.path))?;
            let is_other = |old: &Record| !old.is_temporary() && old.sha256 != request.sha256;
            let obstacle = if found.is_none() {
                Some(Obstacle::Gone)
            } else if record.as_ref().is_none_or(|it| it.sha256 != request.sha256) {
                Some(Obstacle::Changed)
            } else {
                (enrolled.iter().any(is_other) && !paths.contains(&request.path))
                    .then_some(Obstacle::Modified)
            };
            Ok(Open {
                user: accounts::name_of(request.uid),
                request,
                obstacle,
                record,
            })
        };
        requests.into_iter().map(examine).collect()
    }
}

impl fmt::Display for Open {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let AccessRequest {
            path,
            sha256,
            comment,
            ..
        } = &self.request;
        let (user, comment) = (Escaped(self.user.as_bytes()), Escaped(comment.as_bytes()));
        let time = time::local(self.request.time);
        write!(
            out,
            "{path}, for {user}\n  sha256 {sha256}, on {time}\n  # {comment}"
        )?;
        out.write_str(match self.obstacle {
            Some(Obstacle::Gone) => "\n  It is no longer there.",
            Some(Obstacle::Changed) => "\n  It has changed since the request.",
            Some(_) => {
                "\n  It is enrolled with other content. To allow this too, name it to this command."
            }
            None => "",
        })
    }
}
