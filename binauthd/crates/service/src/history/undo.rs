//! Finds the change that `undo` is to take back, and whatever has changed the same things since.

use std::collections::{BTreeMap, BTreeSet};

use binauth_policy::{Delta, Digest, Document, Item, RawPath, State};

use super::{
    entry::{Act, Entry},
    reader::{Kept, Reading},
    step::Step,
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum UndoError {
    #[error("the history has no change {0} that this store vouches for; see `binauth history`")]
    Unknown(u64),
    #[error("the history no longer has the files of change {0}")]
    Dropped(u64),
    #[error(
        "change {0} changed no record, ban or signer; `binauth mode` and `binauth reload` change the rest"
    )]
    Empty(u64),
    #[error("change {serial} cannot be taken back alone, as change {} has changed {subject} since: {}", later.serial, later.actor.command)]
    Conflict {
        serial: u64,
        subject: String,
        later: Box<Entry>,
    },
}

/// What two changes must not both touch.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Subject<'a> {
    File(&'a RawPath),
    /// A record with no path, or a ban.
    Content(Digest),
    ImageFile(&'a RawPath, &'a str),
    Document(&'a str),
}

impl<'a> Subject<'a> {
    fn of(item: &'a Item) -> Option<Self> {
        Some(match item {
            Item::Record(record) if record.path.is_empty() => Self::Content(record.sha256),
            Item::Record(record) => Self::File(&record.path),
            Item::ImageFile(record) => Self::ImageFile(&record.path, &record.origin.id),
            Item::Ban(digest) => Self::Content(*digest),
            Item::Document { name, .. } => Self::Document(name),
            Item::Mode(_) => return None,
        })
    }

    fn name(&self) -> String {
        match self {
            Self::File(path) | Self::ImageFile(path, _) => path.to_string(),
            Self::Content(digest) => digest.to_string(),
            Self::Document(name) => format!("the policy's {name}"),
        }
    }
}

impl Reading<'_> {
    /// The change with this serial, or else the last that a person made to more than the mode or
    /// the settings. `kept` is a document that no undo touches.
    pub(crate) fn to_undo<T>(
        &self,
        serial: Option<u64>,
        kept: &Document<T>,
    ) -> anyhow::Result<Option<(u64, Delta)>> {
        let own: Vec<_> = self
            .changes
            .iter()
            .filter(|change| change.is_verified && !change.entry.restored)
            .collect();
        let is_candidate = |entry: &Entry| match serial {
            Some(serial) => entry.serial == serial,
            None => entry.by.is_personal() && entry.action != Act::Init,
        };
        for (index, change) in own
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, change)| is_candidate(&change.entry))
        {
            let mut delta = self.delta(change)?;
            delta.retain(|item| !item.is_mode() && !kept.is(item));
            if !delta.is_empty() {
                self.require_no_conflict(change.entry.serial, &delta, &own[index + 1..])?;
                return Ok(Some((change.entry.serial, delta)));
            } else if let Some(serial) = serial {
                return Err(UndoError::Empty(serial).into());
            }
        }
        serial.map_or(Ok(None), |serial| Err(UndoError::Unknown(serial).into()))
    }

    fn delta(&self, change: &Kept) -> anyhow::Result<Delta> {
        let Entry {
            serial,
            added,
            removed,
            ..
        } = change.entry;
        let steps = self
            .steps(change, b"")?
            .filter(|steps| steps.len() >= added + removed);
        let mut delta = Delta::default();
        for step in steps.ok_or(UndoError::Dropped(serial))? {
            match step {
                Step::Added(item) => delta.added.insert(item),
                Step::Removed(item) => delta.removed.insert(item),
            };
        }
        Ok(delta)
    }

    /// Later changes that cancel out, as one and its undo do, are no conflict.
    fn require_no_conflict(
        &self,
        serial: u64,
        delta: &Delta,
        later: &[&Kept],
    ) -> anyhow::Result<()> {
        let subjects: BTreeSet<_> = delta
            .added
            .iter()
            .chain(&delta.removed)
            .filter_map(Subject::of)
            .collect();
        let mut differing = BTreeMap::new();
        for change in later {
            for step in self.steps(change, b"")?.unwrap_or_default() {
                let (Step::Added(item) | Step::Removed(item)) = step;
                // Every boot drops those.
                let is_retired = item
                    .record()
                    .is_some_and(|record| record.state == State::Retired);
                let is_shared =
                    Subject::of(&item).is_some_and(|subject| subjects.contains(&subject));
                if is_shared && !is_retired && differing.remove(&item).is_none() {
                    differing.insert(item, &change.entry);
                }
            }
        }
        match differing.iter().max_by_key(|(_, entry)| entry.serial) {
            Some((item, &later)) => Err(UndoError::Conflict {
                serial,
                subject: Subject::of(item)
                    .map(|subject| subject.name())
                    .unwrap_or_default(),
                later: later.clone().into(),
            }
            .into()),
            None => Ok(()),
        }
    }
}
