//! Files that must survive a power cut, or that only root may have written.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, BufWriter, Read},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::Path,
};

use anyhow::Context;
use binauth_policy::RawPath;

/// Replaces `path` atomically and durably with what `write` produces, readable by its owner alone.
pub fn replace<T>(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<File>) -> io::Result<T>,
) -> io::Result<T> {
    let partial = path.with_added_extension("partial");
    let attempt = || {
        remove(&partial)?;
        let file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&partial)?;
        let mut writer = BufWriter::with_capacity(1 << 16, file);
        let result = write(&mut writer)?;
        writer.into_inner()?.sync_all()?;
        rename(&partial, path)?;
        Ok(result)
    };
    attempt().inspect_err(|_| drop(fs::remove_file(&partial)))
}

/// Renames within one directory, durably.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    sync_parent(to)
}

fn sync_parent(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    File::open(path.parent().unwrap_or(&path))?.sync_all()
}

/// Removes a file or a whole directory, if it exists.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

/// Creates a directory that only its owner can enter, durably.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    sync_parent(path)
}

/// Whether nobody but root (or whoever we run as) can write.
pub fn only_root_writes(metadata: &fs::Metadata) -> bool {
    [0, rustix::process::geteuid().as_raw()].contains(&metadata.uid())
        && metadata.mode() & 0o022 == 0
}

/// Reads a small file, unless someone other than root can write it or its directory.
pub fn read_trusted(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let metadata = fs::metadata(path)?;
    let directory = fs::metadata(path.parent().unwrap_or(path))?;
    let fault = if !only_root_writes(&metadata) {
        "users other than root can write it".into()
    } else if !only_root_writes(&directory) {
        "users other than root can write its directory".into()
    } else if !metadata.is_file() {
        "it is not a regular file".into()
    } else if metadata.len() > limit {
        format!("it is larger than {limit} bytes")
    } else {
        return fs::read(path);
    };
    Err(io::Error::other(fault))
}

/// Reads to the end, unless that takes more than `limit` bytes, which is a whole number of MiB.
pub fn read_at_most(file: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!(
            "it is larger than {} MiB",
            limit >> 20
        )));
    }
    Ok(bytes)
}

/// Reads a key, a token or certificates from a file, which may be a pipe.
pub fn read_small(path: &Path) -> anyhow::Result<Vec<u8>> {
    File::open(path)
        .and_then(|file| read_at_most(file, 4 << 20))
        .with_context(|| format!("cannot read {}", RawPath::from(path)))
}
