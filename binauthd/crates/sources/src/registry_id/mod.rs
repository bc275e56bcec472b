//! Software IDs that a tree tells: PyPI's, npm's, Maven's and Go's.

pub(crate) mod go;
pub(crate) mod maven;
pub(crate) mod metadata;
mod npm;
pub(crate) mod python;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};

use binauth_policy::{Origin, Record, software::Purl};

/// The attribute that marks an ID as read from the tree, and says from what.
const ID_FROM: &str = "id_from";

/// Whether the tree gave this ID, and may therefore change it.
pub(crate) fn is_from_tree(origin: &Origin) -> bool {
    origin.attributes.contains_key(ID_FROM)
}

/// What a file is, and what is built into it.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Identity {
    /// With the kind of file that told it.
    pub(crate) own: Option<(Purl, &'static str)>,
    pub(crate) components: BTreeSet<Purl>,
}

impl Identity {
    /// A jar that came with a Python package belongs to that package, and is its component.
    pub(crate) fn installed_by(&mut self, package: (Purl, &'static str)) {
        let former = self.own.replace(package);
        self.components.extend(former.map(|(id, _)| id));
    }

    /// If `keeps_id`, all that was found goes among the components, where advisories still see it.
    pub(crate) fn applied_to(self, origin: &Origin, keeps_id: bool) -> Origin {
        let (mut origin, mut components) = (origin.clone(), self.components);
        match self.own {
            Some((id, _)) if keeps_id => drop(components.insert(id)),
            Some((id, from)) => {
                origin.id = id.to_string();
                origin.attributes.insert(ID_FROM.into(), from.into());
            }
            None => {}
        }
        let others = components.iter().map(Purl::to_string);
        let others: Vec<_> = others.filter(|id| *id != origin.id).collect();
        origin.set_components(others);
        origin
    }
}

/// The Python and npm packages that are installed around some files.
pub(crate) struct Installed {
    python: python::Files,
    npm: npm::Packages,
}

impl Installed {
    pub(crate) fn around(records: &[Record]) -> Self {
        let mut directories = HashSet::new();
        for record in records {
            for directory in record.path.as_path().ancestors().skip(1) {
                if !directories.insert(directory) {
                    break;
                }
            }
        }
        let mut directories = Vec::from_iter(directories);
        directories.sort_unstable();
        Self {
            python: python::Files::read(&directories),
            npm: npm::Packages::read(&directories),
        }
    }

    pub(crate) fn package_of(&self, record: &Record) -> Option<(Purl, &'static str)> {
        let python = self.python.package_of(record).map(|id| (id, "dist-info"));
        let npm = || Some((self.npm.package_of(record.path.as_path())?, "package.json"));
        python.or_else(npm).map(|(id, from)| (id.clone(), from))
    }
}
