//! What a new record takes from its file, besides the digest.

use std::fs::File;

use binauth_host::inspect;
use binauth_policy::{Record, State};
use rayon::prelude::*;

use crate::module;

/// Adds to new records what can be known only from their files on disk.
pub fn complete<'a>(records: impl Iterator<Item = &'a mut Record>) {
    let mut compressed_modules = Vec::new();
    for record in records {
        note_privileges(record);
        if module::is_compressed(record.path.as_path()) {
            compressed_modules.push(record);
        }
    }
    if !compressed_modules.is_empty() {
        compressed_modules.into_par_iter().for_each(note_expansion);
    }
}

/// Limits a record whose source does not say otherwise to the privileges that its file has now.
fn note_privileges(record: &mut Record) {
    if record.privileges.is_none() && record.state == State::Current {
        let file = inspect::open_regular(record.path.as_path());
        record.privileges = file.and_then(|file| inspect::privileges(&file)).ok();
    }
}

/// kmod may hand the kernel a compressed module's content in place of its file.
fn note_expansion(record: &mut Record) {
    let path = record.path.as_path();
    if record.expanded.is_none() && record.state == State::Current && module::is_compressed(path) {
        let expanded = File::open(path)
            .ok()
            .and_then(|file| module::expand(path, file).ok());
        let of_this_record = expanded.filter(|expanded| expanded.stored.0 == record.sha256);
        record.expanded = of_this_record.map(|expanded| expanded.module.0.into());
    }
}
