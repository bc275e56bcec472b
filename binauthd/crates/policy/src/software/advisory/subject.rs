//! Enrolled software, under the names that advisories use for it.

use std::cmp::Ordering;

use super::ecosystem::Platform;
use crate::{
    Origin,
    software::{
        Manager, Purl,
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
    /// Advisories for dpkg name source packages; those for rpm, either kind.
    pub(super) fn all_of(origin: &Origin, releases: &[String]) -> Vec<Self> {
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
        let platform = Platform {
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
            platform: platform.clone(),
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
        self.platform.manager.compare(a, b)
    }
}
