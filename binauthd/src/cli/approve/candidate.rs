//! A file that events name, held against the disk and the policy as they are now.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fmt,
    os::unix::fs::MetadataExt,
};

use binauth_host::inspect::user_writable_part;
use binauth_policy::{
    Digest, Policy, RawPath, Reason, Record, State,
    text::{Escaped, counted},
};
use binauth_service::control::Event;
use binauth_sources::tree;
use indicatif::ProgressBar;
use jiff::Timestamp;
use rayon::prelude::*;
use serde::Serialize;

use super::vanished;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Obstacle {
    Gone,
    Unhashed,
    Changed,
    UserWritable,
    Modified,
}

#[derive(Serialize)]
pub(super) struct Candidate {
    #[serde(flatten)]
    pub(super) path: RawPath,
    /// As the daemon last saw it.
    sha256: Option<Digest>,
    /// How many paths it stands for. Those that have gone are grouped by content.
    names: usize,
    count: u64,
    last: Timestamp,
    /// The file's owner, by user ID.
    owner: Option<u32>,
    uids: BTreeSet<u32>,
    exes: BTreeSet<String>,
    parents: BTreeSet<String>,
    pub(super) obstacle: Option<Obstacle>,
    #[serde(skip)]
    obstacles: Vec<Obstacle>,
    #[serde(skip)]
    pub(super) record: Option<Record>,
}

/// The files that enrolling would help, in order. Those enrolled or banned since are left out.
pub(super) fn gather(events: Vec<Event>, policy: &Policy) -> Vec<Candidate> {
    let anywhere: HashSet<_> = policy
        .records()
        .filter(|record| record.any_location && record.state == State::Current)
        .map(|record| record.sha256)
        .collect();
    let (mut by_file, mut by_content) =
        (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for event in events {
        let lacks_a_record = matches!(
            event.reason,
            Reason::NotEnrolled | Reason::Modified | Reason::WrongLocation
        );
        if lacks_a_record
            && event.container.is_none()
            && event.filesystem.is_none()
            && event.path.is_normal()
        {
            match event.sha256 {
                Some(sha256) if anywhere.contains(&sha256) => {}
                Some(sha256) if !event.path.as_path().is_file() => {
                    by_content.entry(sha256).or_default().push(event);
                }
                _ => by_file.entry(event.path.clone()).or_default().push(event),
            }
        }
    }
    by_content.retain(|&sha256, _| !policy.is_banned(sha256));
    let mut candidates: Vec<_> = by_file
        .into_par_iter()
        .filter_map(|(path, events)| Candidate::new(path, &events, policy))
        .collect();
    let gone = by_content.values();
    candidates.extend(gone.filter_map(|events| Candidate::of_gone(events, policy)));
    candidates.sort_by(|a, b| a.path.cmp(&b.path));
    candidates
}

impl Candidate {
    fn new(path: RawPath, events: &[Event], policy: &Policy) -> Option<Self> {
        let file = path.as_path();
        let metadata = file
            .symlink_metadata()
            .ok()
            .filter(|metadata| metadata.is_file());
        let scanned = metadata
            .as_ref()
            .map(|_| tree::scan(&[file.into()], None, &ProgressBar::hidden()));
        // If a link has been put among its directories since the event, the path leads to another
        // file.
        let record = scanned.and_then(|scanned| {
            scanned
                .records
                .into_iter()
                .find(|record| record.path == path)
        });
        let sha256 = events.iter().rev().find_map(|event| event.sha256);
        let now = record.as_ref().map(|record| record.sha256);
        let enrolled: Vec<_> = policy
            .records_at(&path)
            .map(|record| (record.sha256, record.state))
            .collect();
        let is_settled = |now| {
            policy.is_banned(now)
                || enrolled
                    .iter()
                    .any(|&(old, state)| old == now && state != State::Retired)
        };
        if now.is_some_and(is_settled) {
            return None;
        }
        let obstacles = [
            (Obstacle::Gone, now.is_none()),
            (Obstacle::Unhashed, sha256.is_none()),
            (Obstacle::Changed, sha256 != now),
            (Obstacle::UserWritable, user_writable_part(file).is_some()),
            (Obstacle::Modified, !enrolled.is_empty()),
        ];
        let obstacles: Vec<_> = obstacles
            .into_iter()
            .filter_map(|(obstacle, holds)| holds.then_some(obstacle))
            .collect();
        let mut lasting = policy
            .records_at(&path)
            .filter(|old| old.state != State::Retired && !old.is_temporary());
        let scope = lasting.find_map(|old| old.scope.clone());
        drop(lasting);
        Some(Self {
            owner: metadata.map(|metadata| metadata.uid()),
            record: record.map(|record| Record { scope, ..record }),
            ..Self::of_events(events, obstacles)?
        })
    }

    fn of_gone(events: &[Event], policy: &Policy) -> Option<Self> {
        let last = events.last()?;
        let enrolled: Vec<_> = events
            .iter()
            .flat_map(|event| policy.records_at(&event.path))
            .collect();
        if enrolled.iter().any(|old| Some(old.sha256) == last.sha256) {
            return None;
        }
        let modified = (!enrolled.is_empty()).then_some(Obstacle::Modified);
        let obstacles = [Obstacle::Gone].into_iter().chain(modified).collect();
        let sized = events.iter().rfind(|event| event.size.is_some());
        Some(Self {
            record: vanished::record(sized.unwrap_or(last)),
            ..Self::of_events(events, obstacles)?
        })
    }

    fn of_events(events: &[Event], obstacles: Vec<Obstacle>) -> Option<Self> {
        let last = events.last()?;
        Some(Self {
            path: last.path.clone(),
            sha256: events.iter().rev().find_map(|event| event.sha256),
            names: BTreeSet::from_iter(events.iter().map(|event| &event.path)).len(),
            count: events.iter().map(|event| event.count).sum(),
            last: last.time,
            owner: None,
            uids: events.iter().map(|event| event.uid).collect(),
            exes: events.iter().map(|event| event.exe.clone()).collect(),
            parents: events.iter().map(|event| event.parent.clone()).collect(),
            obstacle: obstacles.first().copied(),
            obstacles,
            record: None,
        })
    }

    pub(super) fn waive(&mut self, is_waived: impl Fn(Obstacle) -> bool) {
        self.obstacle = self
            .obstacles
            .iter()
            .copied()
            .find(|&obstacle| !is_waived(obstacle));
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn listed<T: ToString>(items: &BTreeSet<T>) -> String {
            let words: Vec<_> = items.iter().take(5).map(T::to_string).collect();
            Escaped(words.join(", ").as_bytes()).to_string()
        }
        write!(out, "{}", self.path)?;
        if self.names > 1 {
            write!(out, " and {}", counted(self.names - 1, "other name"))?;
        }
        if let Some(owner) = self.owner {
            write!(out, ", owned by uid {owner}")?;
        }
        write!(
            out,
            "\n  {}, last on {}, by uid {}, from {} (parent {})",
            counted(self.count as usize, "time"),
            self.last.strftime("%F"),
            listed(&self.uids),
            listed(&self.exes),
            listed(&self.parents),
        )?;
        let vanished = self.record.as_ref().filter(|record| record.any_location);
        if let Some(record) = vanished {
            write!(out, "\n  sha256 {}", record.sha256)?;
        }
        out.write_str(match self.obstacle {
            None if vanished.is_some() => "\n  It has gone, and would be allowed at any location.",
            None => "",
            Some(Obstacle::Gone) if vanished.is_some() => {
                "\n  It is no longer there. If a program unpacks it, enrol that program's archive, \
                 or see --include-gone."
            }
            Some(Obstacle::Gone) => "\n  It is no longer there.",
            Some(Obstacle::Unhashed) => "\n  It could not be hashed when it ran.",
            Some(Obstacle::Changed) => "\n  It has changed since it ran.",
            Some(Obstacle::UserWritable) => {
                "\n  Users other than root can change it; see --include-user-writable."
            }
            Some(Obstacle::Modified) => {
                "\n  It is enrolled with other content. If you changed it, name it to this command."
            }
        })
    }
}
