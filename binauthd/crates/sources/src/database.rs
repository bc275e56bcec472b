//! What the databases of dpkg and rpm have in common.

use std::{path::PathBuf, process::Command, sync::Arc};

use anyhow::ensure;
use binauth_policy::Origin;

/// How far a package that the database knows has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Installed,
    /// Removed but not purged: conffiles and `postrm` remain.
    Removed,
    /// Part-way through a transaction, so either version's code may be needed.
    Unsettled,
}

/// A file that a package database lists.
pub(crate) struct Listed {
    pub(crate) path: PathBuf,
    pub(crate) sum: Sum,
    pub(crate) origin: Arc<Origin>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sum {
    Md5([u8; 16]),
    Sha256([u8; 32]),
    /// The file is part of the database itself, and as trustworthy as the sums beside it.
    NotNeeded,
    /// As for directories and links.
    Absent,
}

pub(crate) fn output_of(query: &mut Command) -> anyhow::Result<Vec<u8>> {
    let output = query.output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{} ({})",
        complaint.trim(),
        output.status
    );
    Ok(output.stdout)
}
