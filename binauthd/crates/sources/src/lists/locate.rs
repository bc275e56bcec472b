//! Relates a list's entries to this host's files.

use std::{
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use binauth_host::{path_resolver::PathResolver, scan_file};
use binauth_policy::Record;
use indicatif::ProgressBar;
use rayon::prelude::*;

use super::{Format, IS_LINK, List, NOT_A_FILE, Omitted, ima};
use crate::Skipped;

/// Resolves the links in the list's paths and fills in sizes. Returns the files that are present
/// and have none of their listed digests; the listed digests stay.
pub fn compare_with_disk(list: &mut List, progress: &ProgressBar) -> Vec<Skipped> {
    let mut resolver = PathResolver::default();
    for record in list
        .records
        .iter_mut()
        .filter(|record| !record.path.is_empty())
    {
        let mut path = record.path.as_path().to_owned();
        if matches!(list.format, Format::Ima | Format::Keylime) {
            path = with_spaces(&path).unwrap_or(path);
        }
        // Only sha256sum reads through a link in the last name; the others list real files.
        let followed = (list.format == Format::Sha256sum).then(|| path.canonicalize().ok());
        record.path = followed
            .flatten()
            .unwrap_or_else(|| resolver.locate(&path))
            .into();
    }
    let invalid = list
        .records
        .extract_if(.., |record| record.validate().is_err());
    list.omitted
        .extend(invalid.map(|record| Omitted::new(record.path, NOT_A_FILE)));
    let is_link = |record: &mut Record| !record.any_location && record.path.as_path().is_symlink();
    let links = list.records.extract_if(.., is_link);
    list.omitted
        .extend(links.map(|record| Omitted::new(record.path, IS_LINK)));
    list.records.sort();
    progress.set_length(list.records.len() as u64);
    let differing = list
        .records
        .par_chunk_by_mut(|a, b| a.path == b.path)
        .filter_map(|records| {
            progress.inc(records.len() as u64);
            compare(records)
        })
        .collect();
    list.records.dedup();
    differing
}

fn compare(records: &mut [Record]) -> Option<Skipped> {
    let path = records[0].path.clone();
    let (sha256, size) = match scan_file::measure(path.as_path()) {
        Ok(content) => content,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let is_padded = path.as_bytes().last().is_some_and(u8::is_ascii_whitespace);
            let doubt = "is absent, and its name ends in a blank, which counts as part of it";
            return is_padded.then(|| Skipped::new(path.as_path(), doubt));
        }
        Err(error) => {
            return Some(Skipped::new(
                path.as_path(),
                format!("cannot be compared with the list: {error}"),
            ));
        }
    };
    let mut is_listed = false;
    for record in records.iter_mut().filter(|record| record.sha256 == sha256) {
        record.size = Some(size);
        is_listed = true;
    }
    (!is_listed).then(|| Skipped::new(path.as_path(), "differs from the list, and will be refused"))
}

/// IMA writes a space as `_`. Finds the one existing file that it would name as `path`.
fn with_spaces(path: &Path) -> Option<PathBuf> {
    if path.exists() {
        return Some(path.to_owned());
    }
    let mut found = PathBuf::new();
    for name in path {
        if !name.as_bytes().contains(&b'_') || found.join(name).exists() {
            found.push(name);
            continue;
        }
        let entries = fs::read_dir(&found).ok()?.flatten();
        let mut fitting = entries
            .filter(|entry| ima::measured_name(entry.file_name().as_bytes()) == name.as_bytes());
        let (Some(only), None) = (fitting.next(), fitting.next()) else {
            return None;
        };
        found = only.path();
    }
    found.exists().then_some(found)
}
