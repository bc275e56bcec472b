//! The package registries of programming languages: their names and their orders of versions.

mod maven;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

use super::Purl;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Registry {
    Go,
    Maven,
    Npm,
    PyPi,
}

impl Registry {
    const ALL: [Self; 4] = [Self::Go, Self::Maven, Self::Npm, Self::PyPi];

    /// The type in a package URL.
    fn kind(self) -> &'static str {
        match self {
            Self::Go => "golang",
            Self::Maven => "maven",
            Self::Npm => "npm",
            Self::PyPi => "pypi",
        }
    }

    /// OSV's name for it.
    pub(super) fn ecosystem(self) -> &'static str {
        match self {
            Self::Go => "Go",
            Self::Maven => "Maven",
            Self::Npm => "npm",
            Self::PyPi => "PyPI",
        }
    }

    pub(super) fn of(id: &Purl) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.kind() == id.kind)
    }

    /// What follows a colon, such as the address of a Maven repository, plays no part.
    pub(super) fn of_ecosystem(ecosystem: &str) -> Option<Self> {
        let name = ecosystem.split(':').next()?;
        Self::ALL
            .into_iter()
            .find(|it| it.ecosystem().eq_ignore_ascii_case(name))
    }

    /// The ID of a package, named as the registry does: `@scope/name`, `group:artifact`, or a
    /// module's path. `None` if that makes no valid ID.
    pub fn id(self, name: &str, version: &str) -> Option<Purl> {
        let name = self.normalise(name);
        let (vendor, name) = name.rsplit_once(self.separator()).unwrap_or(("", &name));
        let id = Purl::new(self.kind(), vendor, name, version);
        id.to_string().parse().ok().filter(|parsed| *parsed == id)
    }

    /// The inverse of [`Self::id`].
    pub(super) fn name_of(self, id: &Purl) -> String {
        match &*id.vendor {
            "" => self.normalise(&id.name),
            vendor => format!("{vendor}{}{}", self.separator(), id.name),
        }
    }

    /// `id`, with its name spelt as [`Self::id`] does.
    pub fn normalised(id: &Purl) -> Purl {
        let name = Self::of(id).map(|registry| registry.normalise(&id.name));
        Purl {
            name: name.unwrap_or_else(|| id.name.clone()),
            ..id.clone()
        }
    }

    fn separator(self) -> char {
        if self == Self::Maven { ':' } else { '/' }
    }

    /// PyPI takes `Foo_Bar` and `foo.bar` for one name, as PEP 503 says.
    pub(super) fn normalise(self, name: &str) -> String {
        if self != Self::PyPi {
            return name.into();
        }
        let words = name.split(['-', '_', '.']).filter(|word| !word.is_empty());
        words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
    }

    pub(super) fn uses_semver(self) -> bool {
        matches!(self, Self::Go | Self::Npm)
    }

    /// Whether `version` has a place in the registry's order.
    pub(super) fn can_order(self, version: &str) -> bool {
        match self {
            Self::Go | Self::Npm => semantic(version).is_some(),
            Self::Maven => !version.is_empty(),
            Self::PyPi => pep440(version).is_some(),
        }
    }

    /// Versions that break the registry's rules are from before those rules, so they come first.
    pub(super) fn compare(self, a: &str, b: &str) -> Ordering {
        let order = match self {
            Self::Go | Self::Npm => semantic(a).cmp(&semantic(b)),
            Self::Maven => maven::compare(a, b),
            Self::PyPi => pep440(a).cmp(&pep440(b)),
        };
        match order {
            Ordering::Equal if !(self.can_order(a) && self.can_order(b)) => a.cmp(b),
            order => order,
        }
    }
}

fn pep440(version: &str) -> Option<pep440_rs::Version> {
    version.parse().ok()
}

/// Without the build's metadata, which does not count. Advisories may write `1.2` for `1.2.0`.
fn semantic(version: &str) -> Option<semver::Version> {
    let version = version.trim_start_matches('v').split('+').next()?;
    let (numbers, rest) = version.split_at(version.find('-').unwrap_or(version.len()));
    let zeros = ".0".repeat(3usize.saturating_sub(numbers.split('.').count()));
    format!("{numbers}{zeros}{rest}").parse().ok()
}
