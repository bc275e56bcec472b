//! Where records come from. Every source yields a [`ScanResult`].

#![forbid(unsafe_code)]

pub mod archive;
pub mod baseline;
pub mod contents;
pub mod database;
pub mod download;
pub mod dpkg;
mod embedded_id;
pub mod host_built;
pub mod image;
pub mod installed;
pub mod kernel_image;
pub mod lists;
pub mod module;
pub mod osv;
pub mod packed;
pub mod record_details;
mod registry_id;
mod rpmdb;
#[cfg(test)]
mod samples;
pub mod signed;
pub mod signed_image;
pub mod snap;
mod text_file;
mod tls;
pub mod transaction;
pub mod tree;

use std::{io, path::Path};

use binauth_policy::{RawPath, Record};
use serde::Serialize;

/// The records that a source offers, and what it had to leave out.
#[derive(Debug, Default)]
pub struct ScanResult {
    pub records: Vec<Record>,
    pub skipped: Vec<Skipped>,
}

#[derive(Debug, Serialize)]
pub struct Skipped {
    #[serde(flatten)]
    pub path: RawPath,
    /// A short phrase for the administrator, the same for items of one kind.
    pub reason: String,
    /// The software ID of the package that lists it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
}

impl Skipped {
    pub const MISSING: &str = "missing";

    pub fn new(path: &Path, reason: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            reason: reason.into(),
            id: None,
        }
    }

    pub fn unreadable(path: &Path, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::new(path, Self::MISSING),
            _ => Self::new(path, error.to_string()),
        }
    }
}

impl Extend<Result<Record, Skipped>> for ScanResult {
    fn extend<I: IntoIterator<Item = Result<Record, Skipped>>>(&mut self, items: I) {
        for item in items {
            // One invalid record would make the daemon turn down the whole change.
            match item.map(|record| (record.validate(), record)) {
                Ok((Ok(()), record)) => self.records.push(record),
                Ok((Err(_), record)) => self.skipped.push(Skipped {
                    path: record.path,
                    reason: "path or software ID is malformed or too long".into(),
                    id: None,
                }),
                Err(skipped) => self.skipped.push(skipped),
            }
        }
    }
}
