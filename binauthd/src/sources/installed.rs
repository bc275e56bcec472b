//! The code of installed packages, checked against the package manager's own sums.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use indicatif::ProgressBar;
use md5::{Digest as _, Md5};
use rayon::prelude::*;

use super::{Harvest, Skipped, classify, disk::OpenFile, dpkg, layout};
use crate::policy::{Origin, Record};

/// A file that a package database lists.
pub(super) struct Listed {
    pub(super) path: PathBuf,
    pub(super) sum: Sum,
    pub(super) origin: Arc<Origin>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sum {
    Md5([u8; 16]),
    /// The file is part of the database itself, and as trustworthy as the sums beside it.
    NotNeeded,
    /// As for directories and links.
    Absent,
}

pub(crate) fn harvest(progress: &ProgressBar) -> anyhow::Result<Harvest> {
    let files = dpkg::Database::of_host()?.files()?;
    Ok(check_all(&files, progress))
}

pub(super) fn check_all(files: &[Listed], progress: &ProgressBar) -> Harvest {
    progress.set_length(files.len() as u64);
    let items: Vec<_> = (files.par_iter().with_max_len(16))
        .filter_map(|listed| {
            let item = check(listed).map_err(|error| Skipped::unreadable(&listed.path, &error));
            progress.inc(1);
            item.transpose()
        })
        .collect();
    let mut harvest = Harvest::default();
    harvest.extend(items);
    harvest
}

fn check(Listed { path, sum, origin }: &Listed) -> io::Result<Option<Record>> {
    if !is_regular(path)? {
        let is_lost = *sum != Sum::Absent && classify::is_named_like_code(path);
        return match is_lost && !path.exists() {
            true => Err(io::ErrorKind::NotFound.into()),
            false => Ok(None),
        };
    }
    let file = OpenFile::open(path)?;
    if file.kind.is_none() {
        return Ok(None);
    }
    let mut md5 = Md5::new();
    let content = file.hash(|bytes| md5.update(bytes))?;
    let is_intact = match sum {
        Sum::Md5(expected) => md5.finalize()[..] == expected[..],
        Sum::NotNeeded => true,
        Sum::Absent => {
            return Err(io::Error::other(
                "its package has no usable checksum for it",
            ));
        }
    };
    match is_intact {
        true => Ok(Some(layout::packaged(path, content, origin))),
        false => Err(io::Error::other("altered since its package was installed")),
    }
}

fn is_regular(path: &Path) -> io::Result<bool> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(false),
        metadata => Ok(metadata?.is_file()),
    }
}
