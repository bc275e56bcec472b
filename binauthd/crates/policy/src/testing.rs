//! Small records and policies for unit tests.

use crate::{Digest, Item, Origin, Policy, RawPath, Record};

/// The record of a file at `path` that holds `content`.
pub fn record(path: &str, content: &str) -> Record {
    Record::new(
        RawPath::from(path.as_bytes()),
        Digest::of(content.as_bytes()),
        Some(content.len() as u64),
        Origin::new("pkg:generic/test", "file").into(),
    )
}

/// A policy with a record for each path and content.
pub fn policy(files: &[(&str, &str)]) -> Policy {
    let items = files
        .iter()
        .map(|(path, content)| Item::Record(record(path, content)));
    Policy {
        serial: 1,
        items: items.collect(),
    }
}
