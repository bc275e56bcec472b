//! Enrolled software, under the names that advisories use for it.

use std::cmp::Ordering;

use super::ecosystem::{Platform, Release};
use crate::{
    Origin,
    software::{
        Manager, Purl, Registry,
        package::{SOURCE_PACKAGE, SOURCE_VERSION, built_using},
    },
};

#[derive(Debug)]
pub(super) struct Subject {
    pub(super) id: String,
    pub(super) name: String,
    pub(super) version: String,
    pub(super) platform: Platform,
    /// An rpm subpackage does not tell the epoch of its source.
    knows_epoch: bool,
}

impl Subject {
    pub(super) fn all_of(origin: &Origin, releases: &[String]) -> impl Iterator<Item = Self> {
        let packaged = Self::of_distribution(origin, releases);
        origin.ids().filter_map(Self::of_registry).chain(packaged)
    }

    fn of_registry(id: &str) -> Option<Self> {
        let parsed = id.parse().ok()?;
        let registry = Registry::of(&parsed)?;
        Some(Self {
            id: id.into(),
            name: registry.name_of(&parsed),
            version: parsed.version,
            platform: Platform::Registry(registry),
            knows_epoch: true,
        })
    }

    /// Advisories for dpkg name source packages; those for rpm, either kind.
    fn of_distribution(origin: &Origin, releases: &[String]) -> Vec<Self> {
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
        let release = Release {
            vendor: id.vendor.clone(),
            manager,
            releases: match id.qualifier("distro").rsplit_once('-') {
                Some((_, own)) => vec![own.into()],
                None => releases.to_vec(),
            },
        };
        let subject = |name: &str, version: &str, knows_epoch| Self {
            id: origin.id.clone(),
            name: name.into(),
            version: version.into(),
            platform: Platform::Distribution(release.clone()),
            knows_epoch,
        };
        let source_name = origin.attributes.get(SOURCE_PACKAGE).unwrap_or(&id.name);
        let source_version = origin.attributes.get(SOURCE_VERSION).unwrap_or(&version);
        let is_subpackage = manager == Manager::Rpm && *source_name != id.name;
        let mut subjects = vec![subject(source_name, source_version, !is_subpackage)];
        subjects.extend(is_subpackage.then(|| subject(&id.name, &version, true)));
        subjects.extend(built_using(origin).map(|(name, version)| subject(name, version, true)));
        subjects
    }

    /// Orders two versions of this software.
    pub(super) fn compare(&self, a: &str, b: &str) -> Ordering {
        let [a, b] = [a, b].map(|version| match version.split_once(':') {
            Some((_, rest)) if !self.knows_epoch => rest,
            _ => version,
        });
        match &self.platform {
            Platform::Distribution(release) => release.manager.compare(a, b),
            Platform::Registry(registry) => registry.compare(a, b),
        }
    }

    /// Whether its version can be held against a range of this type.
    pub(super) fn fits(&self, range_type: &str) -> bool {
        match (&self.platform, range_type) {
            (Platform::Distribution(_), _) => range_type == "ECOSYSTEM",
            (Platform::Registry(registry), "ECOSYSTEM") => registry.can_order(&self.version),
            (Platform::Registry(registry), "SEMVER") => {
                registry.uses_semver() && registry.can_order(&self.version)
            }
            _ => false,
        }
    }
}
