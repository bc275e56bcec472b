//! An OSV record, and the versions that it says are affected.

use std::cmp::Ordering;

use serde::Deserialize;

use super::subject::Subject;

/// OSV allows `null` for any list, hence the options.
#[derive(Debug, Deserialize)]
pub struct Advisory {
    pub(super) id: String,
    pub(super) summary: Option<String>,
    pub(super) aliases: Option<Vec<String>>,
    /// The flaws that a distribution's advisory is about, such as CVEs.
    pub(super) upstream: Option<Vec<String>>,
    pub(super) withdrawn: Option<String>,
    pub(super) affected: Option<Vec<Affected>>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Affected {
    #[serde(default)]
    pub(super) package: AffectedPackage,
    ranges: Option<Vec<Range>>,
    versions: Option<Vec<String>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct AffectedPackage {
    pub(super) ecosystem: String,
    pub(super) name: String,
}

#[derive(Debug, Deserialize)]
struct Range {
    r#type: String,
    events: Vec<Event>,
}

#[derive(Debug, Deserialize)]
struct Event {
    introduced: Option<String>,
    fixed: Option<String>,
    last_affected: Option<String>,
    limit: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict<'a> {
    /// With the first version that is not.
    Affected(Option<&'a str>),
    Unaffected,
    /// The entry gives no versions that a package manager can order.
    Unknown,
}

type Order<'a> = &'a dyn Fn(&str, &str) -> Ordering;

impl Affected {
    pub(super) fn verdict(&self, subject: &Subject) -> Verdict<'_> {
        let (version, compare): (_, Order<'_>) = (&*subject.version, &|a, b| subject.compare(a, b));
        let is_usable = |range: &&Range| {
            subject.fits(&range.r#type) && range.events(|event| &event.introduced).next().is_some()
        };
        let ranges = || self.ranges.iter().flatten().filter(is_usable);
        let listed = || self.versions.iter().flatten();
        if let Some(hit) = ranges().find_map(|range| range.hit(version, compare)) {
            hit
        } else if listed().any(|listed| compare(listed, version).is_eq()) {
            Verdict::Affected(None)
        } else if ranges().next().is_some()
            || listed().next().is_some() && subject.fits("ECOSYSTEM")
        {
            Verdict::Unaffected
        } else {
            Verdict::Unknown
        }
    }
}

impl Range {
    fn events(&self, pick: fn(&Event) -> &Option<String>) -> impl Iterator<Item = &str> {
        self.events
            .iter()
            .filter_map(move |event| pick(event).as_deref())
    }

    /// Events come in any order: what counts is the last introduction up to `version`, and whether
    /// an end lies between the two.
    fn hit(&self, version: &str, compare: Order<'_>) -> Option<Verdict<'_>> {
        let order = |a: &str, b: &str| match (a, b) {
            ("0", _) | (_, "*") => Ordering::Less,
            (_, "0") | ("*", _) => Ordering::Greater,
            _ => compare(a, b),
        };
        let introduced = self
            .events(|event| &event.introduced)
            .filter(|start| order(start, version).is_le())
            .max_by(|a, b| order(a, b))?;
        let fixes = self
            .events(|event| &event.fixed)
            .filter(|fix| order(introduced, fix).is_lt());
        let fixed = fixes.min_by(|a, b| order(a, b));
        let limit = self.events(|event| &event.limit).max_by(|a, b| order(a, b));
        let is_over = [fixed, limit]
            .into_iter()
            .flatten()
            .any(|end| order(end, version).is_le())
            || self
                .events(|event| &event.last_affected)
                .any(|last| order(introduced, last).is_le() && order(last, version).is_lt());
        (!is_over).then_some(Verdict::Affected(fixed))
    }
}
