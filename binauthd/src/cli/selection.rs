//! From paths as typed to the records that they mean.

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
};

use binauth_policy::{
    RawPath, Record,
    software::{Purl, Registry},
};
use binauth_service::control::Client;
use binauth_trust::bundle;

pub(crate) struct Selection {
    pub(crate) records: Vec<Record>,
    /// The paths that have a record at or below them, as the records spell them.
    pub(crate) matched: Vec<RawPath>,
    /// The paths that have no record at or below them.
    pub(crate) unmatched: Vec<RawPath>,
}

/// The records at or below `paths`, or all of them if there is no path.
pub(crate) fn select(client: &Client, paths: &[PathBuf]) -> anyhow::Result<Selection> {
    if paths.is_empty() {
        return Ok(Selection {
            records: client.records()?,
            matched: vec![],
            unmatched: vec![],
        });
    }
    let mut selection = Selection {
        records: vec![],
        matched: vec![],
        unmatched: vec![],
    };
    for path in paths {
        let path = std::path::absolute(path)?;
        // An enrolled file may since have been replaced by a link; otherwise links are followed.
        let (literal, target) = (
            RawPath::from(resolve_directory(&path)),
            RawPath::from(resolve(&path)),
        );
        let mut records = client.records_under(std::slice::from_ref(&literal))?;
        let mut path = literal;
        if records.is_empty() && target != path {
            records = client.records_under(std::slice::from_ref(&target))?;
            path = target;
        }
        if records.is_empty() {
            selection.unmatched.push(path);
        } else {
            selection.matched.push(path);
        }
        selection.records.extend(records);
    }
    selection.records.sort();
    selection.records.dedup();
    Ok(selection)
}

/// Tells the records of the software that `id` selects, if one is given, and of the files that it is
/// built into.
pub(crate) fn belongs_to(id: Option<&Purl>) -> impl FnMut(&Record) -> bool {
    let ids = id.map(|id| (Registry::normalised(id), id));
    let mut selected = HashMap::new();
    move |record| {
        let Some((id, as_typed)) = &ids else {
            return true;
        };
        *selected
            .entry(record.origin.clone())
            .or_insert_with_key(|origin| {
                origin
                    .ids()
                    .any(|own| id.selects(own) || as_typed.selects(own))
            })
    }
}

/// Whether the record is not for a package manager or the next bundle to withdraw.
pub(crate) fn is_administrators(record: &Record) -> bool {
    !record.origin.is_package() && record.origin.source != bundle::SOURCE
}

/// Resolves the links in as much of an absolute path as exists.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_: io::Error| resolve_directory(path))
}

/// Paths as typed, spelt as records and events spell them.
pub(super) fn resolve_all(paths: &[PathBuf]) -> io::Result<Vec<RawPath>> {
    paths
        .iter()
        .map(|path| Ok(resolve(&std::path::absolute(path)?).into()))
        .collect()
}

fn resolve_directory(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(directory), Some(name)) => resolve(directory).join(name),
        _ => fs::canonicalize(path).unwrap_or_else(|_| path.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resolves_links_above_a_deleted_file() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        fs::create_dir(root.join("real")).unwrap();
        std::os::unix::fs::symlink("real", root.join("link")).unwrap();
        assert_eq!(
            resolve(&root.join("link/gone/file")),
            root.join("real/gone/file")
        );
        assert_eq!(resolve(&root.join("link")), root.join("real"));
        assert_eq!(resolve_directory(&root.join("link")), root.join("link"));
    }
}
