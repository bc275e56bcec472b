//! Python packages: `NAME.dist-info` has the name in `METADATA`, and the files in `RECORD`.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use binauth_policy::{
    Digest, Record,
    software::{Purl, Registry},
};
use rayon::prelude::*;

use super::metadata::{Claim, read_metadata};

struct Entry {
    claim: Arc<Claim>,
    sha256: Option<Digest>,
}

/// Several packages may list one path: `pip install --target` leaves the old version's list behind.
pub(super) struct Files(HashMap<PathBuf, Vec<Entry>>);

impl Files {
    /// Of the packages that are installed directly in one of `directories`.
    pub(super) fn read(directories: &[&Path]) -> Self {
        let lists: Vec<_> = directories
            .par_iter()
            .flat_map_iter(|directory| dist_infos(directory))
            .filter_map(|dist_info| listed_files(&dist_info))
            .collect();
        let mut files = HashMap::<_, Vec<_>>::new();
        for (path, entry) in lists.into_iter().flatten() {
            files.entry(path).or_default().push(entry);
        }
        Self(files)
    }

    pub(super) fn package_of(&self, record: &Record) -> Option<&Purl> {
        let path = record.path.as_path();
        let entries = self.0.get(path).or_else(|| self.0.get(&source_of(path)?))?;
        let claims = entries.iter().filter_map(|entry| {
            let id = entry.claim.id_for(path)?;
            Some((entry.sha256 == Some(record.sha256), id))
        });
        // Of lists that fit equally well, the one that was installed last.
        claims.max_by_key(|(fits, _)| *fits).map(|(_, id)| id)
    }
}

/// Oldest first.
fn dist_infos(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries
        .filter(|entry| entry.file_name().as_bytes().ends_with(b".dist-info"))
        .map(|entry| entry.path())
        .collect();
    found.sort_by_cached_key(|path| {
        let modified = path.metadata().and_then(|found| found.modified());
        (modified.ok(), path.clone())
    });
    found
}

fn listed_files(dist_info: &Path) -> Option<Vec<(PathBuf, Entry)>> {
    let id = id(&read_metadata(&dist_info.join("METADATA"))?.0)?;
    let (list, owner) = read_metadata(&dist_info.join("RECORD"))?;
    let (claim, base) = (Arc::new(Claim { id, owner }), dist_info.parent()?);
    let rows = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .from_reader(&list[..]);
    let files = rows.into_byte_records().flatten().filter_map(|row| {
        let path = join(base, OsStr::from_bytes(row.get(0)?).as_ref());
        let (claim, sha256) = (claim.clone(), row.get(1).and_then(digest));
        Some((path, Entry { claim, sha256 }))
    });
    Some(files.collect())
}

fn digest(field: &[u8]) -> Option<Digest> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(field.strip_prefix(b"sha256=")?);
    Some(Digest(bytes.ok()?.try_into().ok()?))
}

/// Scripts are listed as `../../../bin/NAME`.
fn join(base: &Path, listed: &Path) -> PathBuf {
    let mut path = base.to_owned();
    for component in listed.components() {
        match component {
            Component::ParentDir => drop(path.pop()),
            Component::CurDir => {}
            other => path.push(other),
        }
    }
    path
}

/// `a.py` for `__pycache__/a.cpython-313.pyc`, which is not listed if it was compiled later.
fn source_of(compiled: &Path) -> Option<PathBuf> {
    let cache = compiled.parent().filter(|it| it.ends_with("__pycache__"))?;
    let source = cache.with_file_name(compiled.file_prefix()?);
    Some(source.with_extension("py"))
}

/// The package that a `METADATA` file describes.
pub(crate) fn id(metadata: &[u8]) -> Option<Purl> {
    let text = String::from_utf8_lossy(metadata);
    let field = |wanted: &str| {
        let headers = text.lines().take_while(|line| !line.is_empty());
        headers
            .filter_map(|line| line.split_once(':'))
            .find_map(|(name, value)| name.eq_ignore_ascii_case(wanted).then(|| value.trim()))
    };
    Registry::PyPi.id(field("Name")?, field("Version")?)
}
