//! npm's packages, each a directory with a `package.json`.

use std::{
    collections::HashMap,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use binauth_policy::software::{Purl, Registry};
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use super::metadata::{Claim, read_metadata};

const SUFFIXES: [&str; 4] = ["cjs", "js", "mjs", "node"];

#[derive(Deserialize)]
struct Manifest {
    name: String,
    version: String,
    #[serde(default)]
    private: Value,
}

/// `None` stands for a private project, whose name means nothing in the registry.
pub(super) struct Packages(HashMap<PathBuf, Option<Claim>>);

impl Packages {
    pub(super) fn read(directories: &[&Path]) -> Self {
        let packages = directories.par_iter().filter_map(|&directory| {
            let (text, owner) = read_metadata(&directory.join("package.json"))?;
            let manifest: Manifest = serde_json::from_slice(&text).ok()?;
            let id = Registry::Npm.id(&manifest.name, &manifest.version)?;
            let is_public = manifest.private != true || is_installed(directory);
            Some((directory.into(), is_public.then_some(Claim { id, owner })))
        });
        Self(packages.collect())
    }

    /// An installed package owns all that is in it, whatever other manifests lie there. Any other
    /// owns only JavaScript, since its directory may be a home.
    pub(super) fn package_of(&self, path: &Path) -> Option<&Purl> {
        let mut directories = path.ancestors().skip(1);
        let claim = match directories.clone().find(|it| is_installed(it)) {
            Some(directory) => self.0.get(directory),
            None if SUFFIXES.contains(&path.extension()?.to_str()?) => {
                directories.find_map(|directory| self.0.get(directory))
            }
            None => None,
        };
        claim?.as_ref()?.id_for(path)
    }
}

/// Whether this is `node_modules/NAME` or `node_modules/@SCOPE/NAME`.
fn is_installed(directory: &Path) -> bool {
    let mut names = directory.iter().rev().skip(1).map(OsStrExt::as_bytes);
    matches!(
        [names.next(), names.next()],
        [Some(b"node_modules"), _] | [Some([b'@', ..]), Some(b"node_modules")]
    )
}
