//! Where records come from. Every source yields a [`Harvest`].

pub(crate) mod archive;
pub(crate) mod baseline;
pub(crate) mod classify;
pub(crate) mod completion;
pub(crate) mod disk;
pub(crate) mod dpkg;
mod embedded;
pub(crate) mod image;
pub(crate) mod installed;
pub(crate) mod kernel_image;
pub(crate) mod layout;
pub(crate) mod lists;
pub(crate) mod module;
pub(crate) mod osv;
mod rpmdb;
mod text_file;
pub(crate) mod tree;

use std::{io, path::Path};

use serde::Serialize;

use crate::policy::{RawPath, Record};

/// The records that a source offers, and what it had to leave out.
#[derive(Debug, Default)]
pub(crate) struct Harvest {
    pub(crate) records: Vec<Record>,
    pub(crate) skipped: Vec<Skipped>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Skipped {
    #[serde(flatten)]
    pub(crate) path: RawPath,
    /// A short phrase for the administrator, the same for items of one kind.
    pub(crate) reason: String,
}

impl Skipped {
    pub(crate) fn new(path: &Path, reason: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            reason: reason.into(),
        }
    }

    pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::new(path, "missing"),
            _ => Self::new(path, error.to_string()),
        }
    }
}

impl Extend<Result<Record, Skipped>> for Harvest {
    fn extend<I: IntoIterator<Item = Result<Record, Skipped>>>(&mut self, items: I) {
        for item in items {
            // One invalid record would make the daemon turn down the whole change.
            match item.map(|record| (record.validate(), record)) {
                Ok((Ok(()), record)) => self.records.push(record),
                Ok((Err(_), record)) => self.skipped.push(Skipped {
                    path: record.path,
                    reason: "path or software ID is malformed or too long".into(),
                }),
                Err(skipped) => self.skipped.push(skipped),
            }
        }
    }
}
