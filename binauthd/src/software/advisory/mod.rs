//! OSV records, and which software they affect.

mod matcher;

use std::cmp::Ordering;

use serde::Deserialize;

pub(crate) use self::matcher::{Finding, Matcher};
use super::{
    Purl,
    package::{Manager, SOURCE_PACKAGE, SOURCE_VERSION},
};
use crate::policy::Origin;

/// OSV's name for a distribution, its names in `/etc/os-release` and package URLs, and its order.
const ECOSYSTEMS: [(&str, &[&str], Manager); 9] = [
    ("Debian", &["debian"], Manager::Dpkg),
    ("Ubuntu", &["ubuntu"], Manager::Dpkg),
    ("AlmaLinux", &["almalinux"], Manager::Rpm),
    ("Mageia", &["mageia"], Manager::Rpm),
    ("Red Hat", &["rhel", "redhat"], Manager::Rpm),
    ("Rocky Linux", &["rocky", "rocky-linux"], Manager::Rpm),
    ("SUSE", &["sles", "suse"], Manager::Rpm),
    ("openEuler", &["openeuler"], Manager::Rpm),
    (
        "openSUSE",
        &["opensuse", "opensuse-leap", "opensuse-tumbleweed"],
        Manager::Rpm,
    ),
];

/// OSV allows `null` for any list, hence the options.
#[derive(Debug, Deserialize)]
pub(crate) struct Advisory {
    pub(crate) id: String,
    pub(crate) summary: Option<String>,
    pub(crate) aliases: Option<Vec<String>>,
    withdrawn: Option<String>,
    affected: Option<Vec<Affected>>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Affected {
    #[serde(default)]
    package: AffectedPackage,
    ranges: Option<Vec<Range>>,
    versions: Option<Vec<String>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct AffectedPackage {
    ecosystem: String,
    name: String,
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
}

/// Enrolled software, under one of the names that advisories may use for it.
#[derive(Debug)]
pub(crate) struct Subject {
    pub(crate) id: String,
    pub(crate) name: String,
    version: String,
    vendor: String,
    manager: Manager,
    /// Empty if unknown, which matches every release.
    release: String,
}

impl Subject {
    /// Advisories for dpkg name source packages; those for rpm, either kind.
    pub(crate) fn all_of(origin: &Origin, release: &str) -> Vec<Self> {
        let id: Purl = origin.id.parse().unwrap_or_default();
        let manager = match &*id.kind {
            "deb" if !id.version.is_empty() => Manager::Dpkg,
            "rpm" if !id.version.is_empty() => Manager::Rpm,
            _ => return Vec::new(),
        };
        let version = match id.qualifier("epoch") {
            "" => id.version.clone(),
            epoch => format!("{epoch}:{}", id.version),
        };
        let source_name = origin.attributes.get(SOURCE_PACKAGE).unwrap_or(&id.name);
        let source_version = origin.attributes.get(SOURCE_VERSION).unwrap_or(&version);
        let release = id
            .qualifier("distro")
            .rsplit_once('-')
            .map_or(release, |(_, own)| own);
        let subject = |name: &String, version: &String| Self {
            id: origin.id.clone(),
            name: name.clone(),
            version: version.clone(),
            vendor: id.vendor.clone(),
            manager,
            release: release.into(),
        };
        let mut subjects = vec![subject(source_name, source_version)];
        if manager == Manager::Rpm && *source_name != id.name {
            subjects.push(subject(&id.name, &version));
        }
        subjects
    }
}

impl Advisory {
    pub(crate) fn affected(&self) -> impl Iterator<Item = &Affected> {
        self.affected
            .iter()
            .flatten()
            .filter(|_| self.withdrawn.is_none())
    }
}

/// That a version is affected, and the first version that is not.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Hit<'a> {
    pub(crate) fixed: Option<&'a str>,
}

impl Affected {
    pub(crate) fn name(&self) -> &str {
        &self.package.name
    }

    pub(crate) fn has_known_ecosystem(&self) -> bool {
        self.ecosystem().is_some()
    }

    fn ecosystem(&self) -> Option<(&'static [&'static str], Manager)> {
        let name = self.package.ecosystem.split(':').next()?;
        let known = ECOSYSTEMS
            .iter()
            .find(|known| known.0.eq_ignore_ascii_case(name))?;
        Some((known.1, known.2))
    }

    /// The release is a word of the ecosystem: `Debian:12`, `Ubuntu:Pro:22.04:LTS`,
    /// `Red Hat:enterprise_linux:9::appstream`. Release 9 covers a host on 9.4.
    fn covers(&self, release: &str) -> bool {
        let words = self.package.ecosystem.split([':', ' ', '-']);
        let mut releases = words
            .filter(|word| word.starts_with(|first: char| first.is_ascii_digit()))
            .peekable();
        release.is_empty()
            || releases.peek().is_none()
            || releases.any(|word| word == release || Some(word) == release.split('.').next())
    }

    /// `subject` must go by this entry's name.
    pub(crate) fn hit(&self, subject: &Subject) -> Option<Hit<'_>> {
        let (vendors, manager) = self.ecosystem()?;
        if manager != subject.manager
            || !vendors.contains(&&*subject.vendor)
            || !self.covers(&subject.release)
        {
            return None;
        }
        let mut ranges = self
            .ranges
            .iter()
            .flatten()
            .filter(|range| range.r#type == "ECOSYSTEM");
        let mut listed = self.versions.iter().flatten();
        ranges
            .find_map(|range| range.hit(manager, &subject.version))
            .or_else(|| {
                let is_listed =
                    listed.any(|version| manager.compare(version, &subject.version).is_eq());
                is_listed.then_some(Hit { fixed: None })
            })
    }
}

impl Range {
    /// Events come in any order: what counts is the last introduction up to `version`, and whether
    /// an end lies between the two.
    fn hit(&self, manager: Manager, version: &str) -> Option<Hit<'_>> {
        let order = |a: &str, b: &str| match (a, b) {
            ("0", _) => Ordering::Less,
            (_, "0") => Ordering::Greater,
            _ => manager.compare(a, b),
        };
        let events = |pick: fn(&Event) -> &Option<String>| {
            self.events
                .iter()
                .filter_map(move |event| pick(event).as_deref())
        };
        let introduced = events(|event| &event.introduced)
            .filter(|start| order(start, version).is_le())
            .max_by(|a, b| order(a, b))?;
        let fixes = events(|event| &event.fixed).filter(|fix| order(introduced, fix).is_lt());
        let fixed = fixes.min_by(|a, b| order(a, b));
        let is_over = fixed.is_some_and(|fix| order(fix, version).is_le())
            || events(|event| &event.last_affected)
                .any(|last| order(introduced, last).is_le() && order(last, version).is_lt());
        (!is_over).then_some(Hit { fixed })
    }
}

#[cfg(test)]
mod tests;
