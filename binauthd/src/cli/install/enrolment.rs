//! Turns an installer's effects into the edits of one change.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
    sync::Arc,
};

use binauth_common::install::MAX_WRITTEN;
use binauth_policy::{
    Edit, Origin, RawPath, Record, Scope, State,
    software::{Purl, naming::Naming},
    text::{counted, shell_word},
};
use binauth_service::control::protocol::Effect;
use binauth_sources::contents;

use crate::cli::output::warn;

/// The most files that a warning or a command names.
const MAX_NAMED: usize = 10;

/// What the new records are to say.
pub(super) struct Labels<'a> {
    pub(super) installer: &'a str,
    pub(super) id: Option<&'a Purl>,
    /// Without any, a record keeps those of the one that it replaces.
    pub(super) roles: &'a [String],
}

#[derive(Default)]
pub(super) struct Enrolment {
    pub(super) records: Vec<Record>,
    /// Those that are only to get new labels.
    rewritten: Vec<Record>,
    withdrawals: Vec<Edit>,
    left_out: Vec<(RawPath, String)>,
    pub(super) is_incomplete: bool,
}

impl Enrolment {
    pub(super) fn of(effects: Vec<Effect>) -> Self {
        let mut all = Self::default();
        for effect in effects {
            match effect {
                Effect::Wrote(record) => all.records.push(record),
                Effect::Rewrote(record) => all.rewritten.push(record),
                Effect::Edit(edit) => all.withdrawals.push(edit),
                Effect::LeftOut(path, reason) => all.left_out.push((path, reason)),
                Effect::Overflow => all.is_incomplete = true,
            }
        }
        all
    }

    pub(super) fn warn_of_omissions(&self) {
        for (path, reason) in self.left_out.iter().take(MAX_NAMED) {
            warn(format_args!("{path} is not enrolled: {reason}"));
        }
        if let rest @ 1.. = self.left_out.len().saturating_sub(MAX_NAMED) {
            warn(format_args!("nor are {}", counted(rest, "more file")));
        }
        if self.is_incomplete {
            warn(format_args!(
                "the hooks can follow {MAX_WRITTEN} files, and the command wrote more; \
                 enrol the rest with `binauth enroll DIRECTORY`"
            ));
        }
    }

    /// The command that would enrol the new code by hand, if there is any.
    pub(super) fn by_hand(&self) -> Option<String> {
        let paths = outline(self.records.iter().map(|record| record.path.as_path()));
        let words = paths.iter().map(|path| RawPath::from(*path));
        let words: Vec<_> = words.map(|path| shell_word(path.as_bytes())).collect();
        (!words.is_empty()).then(|| format!("binauth enroll {}", words.join(" ")))
    }

    pub(super) fn into_edits(mut self, labels: &Labels<'_>) -> Vec<Edit> {
        let is_ours = |old: &Record| {
            old.state == State::Current
                && [Origin::INSTALLER, "file"].contains(&&*old.origin.source)
        };
        // An unchanged file may belong to a new version of its software.
        for old in self.rewritten.into_iter().filter(is_ours) {
            self.withdrawals.push(Edit::Remove(old.clone()));
            self.records.push(Record {
                privileges: None,
                ..old
            });
        }
        let id = match labels.id {
            Some(id) => id.to_string(),
            None => Naming::default()
                .generic_id(labels.installer.as_ref())
                .to_string(),
        };
        let mut origin = Origin::new(id, Origin::INSTALLER);
        let name = (Origin::INSTALLER.into(), labels.installer.into());
        origin.attributes.extend([name]);
        let origin = Arc::new(origin);
        for record in &mut self.records {
            record.origin = origin.clone();
        }
        if !labels.roles.is_empty() {
            give_roles(&mut self.records, &self.withdrawals, labels.roles);
        }
        let inside = contents::describe(&mut self.records, |_| false);
        for item in &inside.skipped {
            warn(format_args!("skipped {}: {}", item.path, item.reason));
        }
        let members = inside.records.into_iter().map(Edit::Replace);
        let additions = self.records.into_iter().map(Edit::Add).chain(members);
        self.withdrawals.into_iter().chain(additions).collect()
    }
}

/// The other limits of a replaced record stay.
fn give_roles(records: &mut [Record], withdrawals: &[Edit], roles: &[String]) {
    let replaced = withdrawals.iter().filter_map(|edit| match edit {
        Edit::Remove(old) => Some((&old.path, old.scope())),
        _ => None,
    });
    let replaced: HashMap<_, _> = replaced.collect();
    for record in records {
        let earlier = replaced.get(&record.path).copied().unwrap_or(Scope::OPEN);
        record.scope = Some(Arc::new(Scope {
            roles: roles.iter().cloned().collect(),
            ..earlier.clone()
        }));
    }
}

/// The files themselves if they are few, and otherwise as deep directories as cover them in a few.
fn outline<'a>(files: impl Iterator<Item = &'a Path>) -> BTreeSet<&'a Path> {
    let depth = |path: &Path| path.components().count();
    let mut paths: BTreeSet<_> = files.collect();
    while let Some(deepest @ 3..) = paths.iter().map(|path| depth(path)).max()
        && paths.len() > MAX_NAMED
    {
        let shorten = |path: &'a Path| {
            path.parent()
                .filter(|_| depth(path) == deepest)
                .unwrap_or(path)
        };
        paths = paths.into_iter().map(shorten).collect();
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_files_are_named_by_their_directories() {
        let many: Vec<_> = (0..20).map(|n| format!("/opt/app/lib/{n}/a.so")).collect();
        let paths = many
            .iter()
            .map(Path::new)
            .chain([Path::new("/usr/bin/app")]);
        let outlined = |paths: Vec<_>| Vec::from_iter(outline(paths.into_iter()));
        assert_eq!(
            outlined(paths.clone().collect()),
            ["/opt/app/lib", "/usr/bin/app"].map(Path::new)
        );
        assert_eq!(outlined(paths.take(1).collect()), [Path::new(&many[0])]);
    }
}
