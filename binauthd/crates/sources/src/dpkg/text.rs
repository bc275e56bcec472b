//! Reads the text files of dpkg's database.

use std::{ffi::OsStr, fs, io, os::unix::ffi::OsStrExt, path::Path};

use anyhow::Context;

pub(super) fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n')
        .filter(|line| !line.is_empty())
}

pub(super) fn as_path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

pub(super) fn read_optional(path: &Path) -> anyhow::Result<Vec<u8>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        content => content.with_context(|| format!("cannot read {}", path.display())),
    }
}
