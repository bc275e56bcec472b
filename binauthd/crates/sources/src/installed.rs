//! The code of installed packages, checked against the package manager's own sums.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::ensure;
use binauth_host::{classify, path_resolver, scan_file::OpenFile};
use binauth_policy::{
    Record,
    software::{Manager, package::Package},
};
use indicatif::ProgressBar;
use md5::{Digest as _, Md5};
use rayon::prelude::*;

use crate::{
    ScanResult, Skipped,
    database::{Listed, Phase, Sum},
    dpkg, rpmdb,
};

/// The package managers that this host has.
pub fn managers() -> impl Iterator<Item = Manager> {
    [
        (Manager::Dpkg, dpkg::PROGRAM),
        (Manager::Rpm, rpmdb::PROGRAM),
    ]
    .into_iter()
    .filter_map(|(manager, program)| Path::new(program).exists().then_some(manager))
}

pub fn scan(progress: &ProgressBar) -> anyhow::Result<ScanResult> {
    let files = all_listed()?;
    ensure!(
        !files.is_empty(),
        "neither dpkg nor rpm knows of any installed package"
    );
    Ok(check_all(&files, progress))
}

pub fn packages(manager: Manager) -> anyhow::Result<Vec<(Package, Phase)>> {
    match manager {
        Manager::Dpkg => Ok(dpkg::Database::of_host(None)?.packages()),
        Manager::Rpm => rpmdb::packages(),
    }
}

/// Where the files of one package are now.
pub fn paths_of(package: &Package) -> anyhow::Result<Vec<PathBuf>> {
    let files = listed(package.manager, Some(&package.name))?;
    Ok(files.into_iter().map(|file| file.path).collect())
}

/// Every path that an installed package owns.
pub fn owned_paths() -> anyhow::Result<HashSet<PathBuf>> {
    Ok(all_listed()?.into_iter().map(|file| file.path).collect())
}

fn all_listed() -> anyhow::Result<Vec<Listed>> {
    let mut files = Vec::new();
    for manager in managers() {
        files.extend(listed(manager, None)?);
    }
    Ok(files)
}

fn listed(manager: Manager, name: Option<&str>) -> anyhow::Result<Vec<Listed>> {
    match manager {
        Manager::Dpkg => dpkg::Database::of_host(name)?.files(),
        Manager::Rpm => rpmdb::files(name),
    }
}

pub(crate) fn check_all(files: &[Listed], progress: &ProgressBar) -> ScanResult {
    progress.set_length(files.len() as u64);
    let items: Vec<_> = files
        .par_iter()
        .with_max_len(16)
        .filter_map(|listed| {
            let item = check(listed).map_err(|error| Skipped {
                id: Some(listed.origin.id.clone()),
                ..Skipped::unreadable(&listed.path, &error)
            });
            progress.inc(1);
            item.transpose()
        })
        .collect();
    let mut scanned = ScanResult::default();
    scanned.extend(items);
    scanned
}

fn check(Listed { path, sum, origin }: &Listed) -> io::Result<Option<Record>> {
    if !is_regular(path)? {
        let is_lost = *sum != Sum::Absent && classify::is_named_like_code(path);
        return if is_lost && !path.exists() {
            Err(io::ErrorKind::NotFound.into())
        } else {
            Ok(None)
        };
    }
    let file = OpenFile::open(path)?;
    if file.kind.is_none() {
        return Ok(None);
    }
    let mut md5 = Md5::new();
    let content = file.hash(|bytes| {
        if matches!(sum, Sum::Md5(_)) {
            md5.update(bytes);
        }
    })?;
    let is_intact = match sum {
        Sum::Md5(expected) => md5.finalize()[..] == expected[..],
        Sum::Sha256(expected) => content.0.0 == *expected,
        Sum::NotNeeded => true,
        Sum::Absent => {
            return Err(io::Error::other(
                "its package has no usable checksum for it",
            ));
        }
    };
    if is_intact {
        Ok(Some(path_resolver::packaged(path, content, origin)))
    } else {
        Err(io::Error::other("altered since its package was installed"))
    }
}

fn is_regular(path: &Path) -> io::Result<bool> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(false),
        metadata => Ok(metadata?.is_file()),
    }
}
