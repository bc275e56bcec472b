//! Holds a stream of advisories against the enrolled software.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::{Advisory, Subject};
use crate::policy::Origin;

#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    pub(crate) advisory: String,
    pub(crate) aliases: Vec<String>,
    pub(crate) summary: String,
    /// The software's ID.
    pub(crate) id: String,
    pub(crate) fixed: Option<String>,
}

#[derive(Default)]
pub(crate) struct Matcher {
    subjects: HashMap<String, Vec<Subject>>,
    /// By software, then advisory.
    pub(crate) findings: BTreeMap<(String, String), Finding>,
    pub(crate) read: usize,
    /// How many of those are only about ecosystems that we do not know.
    pub(crate) foreign: usize,
}

impl Matcher {
    pub(crate) fn new<'a>(software: impl Iterator<Item = &'a Origin>, release: &str) -> Self {
        let mut matcher = Self::default();
        for subject in software.flat_map(|origin| Subject::all_of(origin, release)) {
            matcher
                .subjects
                .entry(subject.name.clone())
                .or_default()
                .push(subject);
        }
        matcher
    }

    pub(crate) fn consider(&mut self, advisory: &Advisory) {
        self.read += 1;
        let is_foreign = advisory.affected().next().is_some()
            && !advisory.affected().any(|entry| entry.has_known_ecosystem());
        self.foreign += usize::from(is_foreign);
        for entry in advisory.affected() {
            for subject in self.subjects.get(entry.name()).into_iter().flatten() {
                let Some(hit) = entry.hit(subject) else {
                    continue;
                };
                let finding = Finding {
                    advisory: advisory.id.clone(),
                    aliases: advisory.aliases.clone().unwrap_or_default(),
                    summary: advisory.summary.clone().unwrap_or_default(),
                    id: subject.id.clone(),
                    fixed: hit.fixed.map(String::from),
                };
                self.findings
                    .insert((subject.id.clone(), advisory.id.clone()), finding);
            }
        }
    }
}
