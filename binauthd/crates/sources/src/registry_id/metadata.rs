//! Reads a package's metadata, and remembers whose word it is.

use std::{os::unix::fs::MetadataExt, path::Path};

use binauth_host::inspect;
use binauth_policy::software::Purl;

use crate::text_file::read_text;

pub(crate) const MAX_METADATA: u64 = 32 << 20;

/// An ID, and the user whose file told it.
#[derive(Clone)]
pub(super) struct Claim {
    pub(super) id: Purl,
    pub(super) owner: u32,
}

impl Claim {
    /// A user who can write to /tmp must not be able to rename others' files.
    pub(super) fn id_for(&self, path: &Path) -> Option<&Purl> {
        let holds = self.owner == 0 || path.metadata().is_ok_and(|it| it.uid() == self.owner);
        holds.then_some(&self.id)
    }
}

/// A file's text and its owner. What cannot be read names no software.
pub(super) fn read_metadata(path: &Path) -> Option<(Vec<u8>, u32)> {
    let file = inspect::open_regular(path).ok()?;
    let owner = file.metadata().ok()?.uid();
    Some((read_text(file, MAX_METADATA).ok()?, owner))
}
