//! Which registry, or distribution and release, an OSV ecosystem such as `Debian:12` speaks for.

use std::fmt;

use crate::software::{Manager, Registry};

/// Whether the text after the ecosystem's colon, in lower case, names the platform's release.
type NamesRelease = fn(suffix: &str, vendor: &str, release: &str) -> bool;

/// OSV's name for a distribution, and its names in `/etc/os-release` and package URLs.
const ECOSYSTEMS: [(&str, &[&str], Manager, NamesRelease); 9] = [
    ("debian", &["debian"], Manager::Dpkg, debian),
    ("ubuntu", &["ubuntu"], Manager::Dpkg, ubuntu),
    ("almalinux", &["almalinux"], Manager::Rpm, by_major),
    ("mageia", &["mageia"], Manager::Rpm, by_major),
    ("red hat", &["rhel", "redhat"], Manager::Rpm, red_hat),
    (
        "rocky linux",
        &["rocky", "rocky-linux"],
        Manager::Rpm,
        by_major,
    ),
    (
        "suse",
        &["sles", "sles_sap", "sled", "suse"],
        Manager::Rpm,
        suse,
    ),
    ("openeuler", &["openeuler"], Manager::Rpm, by_major),
    (
        "opensuse",
        &["opensuse", "opensuse-leap", "opensuse-tumbleweed"],
        Manager::Rpm,
        open_suse,
    ),
];

/// Where a package is from, which decides whose advisories count.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Platform {
    Distribution(Release),
    Registry(Registry),
}

impl Platform {
    pub fn is_distribution(&self, vendor: &str) -> bool {
        matches!(self, Self::Distribution(release) if release.vendor.eq_ignore_ascii_case(vendor))
    }

    pub(super) fn is_covered_by(&self, ecosystem: &str) -> bool {
        match self {
            Self::Distribution(release) => release.is_covered_by(ecosystem),
            Self::Registry(registry) => Registry::of_ecosystem(ecosystem) == Some(*registry),
        }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Distribution(release) => release.fmt(out),
            Self::Registry(registry) => out.write_str(registry.ecosystem()),
        }
    }
}

pub(super) fn is_distribution(ecosystem: &str) -> bool {
    let name = ecosystem.split(':').next().unwrap_or(ecosystem);
    ECOSYSTEMS.iter().any(|it| it.0.eq_ignore_ascii_case(name))
}

/// What a .deb or an .rpm was built for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    pub(super) vendor: String,
    pub(super) manager: Manager,
    /// Each as `/etc/os-release` numbers it, or as the whole suffix of an ecosystem. A release
    /// without a number is the empty string.
    pub(super) releases: Vec<String>,
}

impl Release {
    fn is_covered_by(&self, ecosystem: &str) -> bool {
        let ecosystem = ecosystem.to_ascii_lowercase();
        let (name, suffix) = ecosystem.split_once(':').unwrap_or((&ecosystem, ""));
        let Some((_, vendors, manager, names_release)) = ECOSYSTEMS.iter().find(|it| it.0 == name)
        else {
            return false;
        };
        // Red Hat's repository follows the release, after two colons.
        let stream = suffix.split("::").next().unwrap_or(suffix);
        let is_named = |release: &String| {
            let release = release.to_ascii_lowercase();
            [suffix, stream].contains(&&*release) || names_release(stream, &self.vendor, &release)
        };
        *manager == self.manager
            && vendors.contains(&&*self.vendor)
            && (suffix.is_empty() || self.releases.iter().any(is_named))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (vendor, manager) = (&self.vendor, self.manager.name());
        match &*self.releases.join(" or ") {
            "" => write!(out, "{vendor} without a release number ({manager})"),
            releases => write!(out, "{vendor} {releases} ({manager})"),
        }
    }
}

fn major(release: &str) -> &str {
    release.split('.').next().unwrap_or(release)
}

/// Release 9 covers a host on 9.4.
fn by_major(suffix: &str, _: &str, release: &str) -> bool {
    suffix == major(release)
}

fn debian(suffix: &str, _: &str, release: &str) -> bool {
    suffix == major(release) || release.is_empty() && matches!(suffix, "sid" | "unstable")
}

/// Pro continues the ordinary packages. FIPS, Realtime and the rest are other builds.
fn ubuntu(suffix: &str, _: &str, release: &str) -> bool {
    let suffix = suffix.strip_prefix("pro:").unwrap_or(suffix);
    suffix.strip_suffix(":lts").unwrap_or(suffix) == release
}

/// Extended support, OpenShift and the rest are other products, with numbers of their own.
fn red_hat(stream: &str, _: &str, release: &str) -> bool {
    stream
        .strip_prefix("enterprise_linux:")
        .is_some_and(|named| major(named) == major(release))
}

/// Each module is a product of its own, such as `Linux Enterprise Module for Python 3 15 SP5`, and
/// `/etc/os-release` calls that service pack 15.5.
fn suse(suffix: &str, _: &str, release: &str) -> bool {
    let mut words = suffix.split([' ', '-']).rev().peekable();
    let is_number = |word: &&str| word.starts_with(|first: char| first.is_ascii_digit());
    let mut pack = None;
    while let Some(word) = words.next_if(|word| !is_number(word)) {
        pack = word.strip_prefix("sp").or(pack);
    }
    let named = match (words.next(), pack) {
        (Some(number), Some(pack)) => format!("{number}.{pack}"),
        (Some(number), None) => number.into(),
        (None, _) => return false,
    };
    ["linux enterprise ", "package hub "]
        .iter()
        .any(|family| suffix.starts_with(family))
        && named.trim_end_matches(".0") == release.trim_end_matches(".0")
}

fn open_suse(suffix: &str, vendor: &str, release: &str) -> bool {
    match vendor {
        "opensuse-tumbleweed" => suffix == "tumbleweed",
        _ => suffix.trim_end_matches(" nonfree").strip_prefix("leap ") == Some(release),
    }
}
