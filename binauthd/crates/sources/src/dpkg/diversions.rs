//! `dpkg-divert`'s table.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use super::{as_path, lines, read_optional};

/// By the path that packages ship.
#[derive(Default)]
pub struct Diversions(pub HashMap<PathBuf, Diversion>);

pub struct Diversion {
    pub to: PathBuf,
    /// The one package whose file stays in place; `:` for the administrator.
    pub holder: String,
}

impl Diversions {
    pub fn read(database: &Path) -> anyhow::Result<Self> {
        let table = read_optional(&database.join("diversions"))?;
        let lines: Vec<_> = lines(&table).collect();
        let diversions = lines.as_chunks().0.iter().map(|[from, to, holder]| {
            let diversion = Diversion {
                to: as_path(to).into(),
                holder: String::from_utf8_lossy(holder).into(),
            };
            (as_path(from).into(), diversion)
        });
        Ok(Self(diversions.collect()))
    }

    /// Where dpkg puts the file that `package` ships as `path`.
    pub fn place<'a>(&'a self, path: &'a Path, package: &str) -> &'a Path {
        match self.0.get(path) {
            Some(diversion) if diversion.holder != package => &diversion.to,
            _ => path,
        }
    }
}
