//! Holds a stream of advisories against the enrolled software.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use super::{
    Advisory,
    ecosystem::{Platform, is_distribution},
    record::Verdict,
    subject::Subject,
};
use crate::{Origin, software::Registry};

/// How many foreign ecosystems are kept, to name them if no advisory is about this host.
const MAX_OTHERS: usize = 12;

#[derive(Debug, Serialize)]
pub struct Finding {
    pub advisory: String,
    pub aliases: Vec<String>,
    pub upstream: Vec<String>,
    pub summary: String,
    /// The software's ID.
    pub id: String,
    pub fixed: Option<String>,
}

#[derive(Default)]
pub struct Matcher {
    subjects: HashMap<String, Vec<Subject>>,
    /// The platforms of the enrolled software, and whether any advisory was about each.
    pub platforms: BTreeMap<Platform, bool>,
    /// By software, then advisory.
    pub findings: BTreeMap<(String, String), Finding>,
    /// Software and an advisory that names it, but does not say which versions are affected.
    pub undecided: BTreeSet<(String, String)>,
    pub read: usize,
    /// How many of those are only about other distributions and releases.
    pub foreign: usize,
    /// Whether any was about some distribution.
    pub has_read_distribution: bool,
    /// The first few of their ecosystems.
    pub others: BTreeSet<String>,
}

impl Matcher {
    pub fn new<'a>(software: impl Iterator<Item = &'a Origin>, releases: &[String]) -> Self {
        let mut matcher = Self::default();
        for subject in software.flat_map(|origin| Subject::all_of(origin, releases)) {
            matcher.platforms.insert(subject.platform.clone(), false);
            let namesakes = matcher.subjects.entry(subject.name.clone()).or_default();
            namesakes.push(subject);
        }
        matcher
    }

    pub fn consider(&mut self, advisory: &Advisory) {
        self.read += 1;
        self.note_coverage(advisory);
        if advisory.withdrawn.is_some() {
            return;
        }
        for entry in advisory.affected.iter().flatten() {
            let (name, registry) = (
                &entry.package.name,
                Registry::of_ecosystem(&entry.package.ecosystem),
            );
            let normalised = registry.map(|registry| registry.normalise(name));
            let named = self
                .subjects
                .get(normalised.as_ref().unwrap_or(name))
                .into_iter()
                .flatten();
            for subject in named.filter(|it| it.platform.is_covered_by(&entry.package.ecosystem)) {
                let key = || (subject.id.clone(), advisory.id.clone());
                match entry.verdict(subject) {
                    Verdict::Affected(fixed) => {
                        let finding = self.findings.entry(key()).or_insert_with(|| Finding {
                            advisory: advisory.id.clone(),
                            aliases: advisory.aliases.clone().unwrap_or_default(),
                            upstream: advisory.upstream.clone().unwrap_or_default(),
                            summary: advisory.summary.clone().unwrap_or_default(),
                            id: subject.id.clone(),
                            fixed: None,
                        });
                        // Of several entries, perhaps only one has a fix.
                        finding.fixed = finding.fixed.take().or(fixed.map(String::from));
                    }
                    Verdict::Unaffected => {}
                    Verdict::Unknown => drop(self.undecided.insert(key())),
                }
            }
        }
    }

    fn note_coverage(&mut self, advisory: &Advisory) {
        let ecosystems = || {
            advisory
                .affected
                .iter()
                .flatten()
                .map(|it| &it.package.ecosystem)
        };
        self.has_read_distribution |= ecosystems().any(|ecosystem| is_distribution(ecosystem));
        let mut applies = false;
        for (platform, is_covered) in &mut self.platforms {
            if ecosystems().any(|ecosystem| platform.is_covered_by(ecosystem)) {
                (*is_covered, applies) = (true, true);
            }
        }
        if !applies && ecosystems().next().is_some() {
            self.foreign += 1;
            let room = MAX_OTHERS - self.others.len();
            self.others.extend(ecosystems().take(room).cloned());
        }
    }
}
