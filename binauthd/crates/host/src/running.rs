//! Which records' code runs now.

use std::collections::HashMap;

use binauth_policy::{RawPath, Record};

use crate::{processes, scan_file};

/// Each record with each process that runs its content at its path. The content tells a replaced
/// version from its successor, and a container's file from the host's.
pub fn running<'a>(records: &[&'a Record]) -> Vec<(&'a Record, i32)> {
    let mut by_path = HashMap::<_, Vec<_>>::new();
    for &record in records {
        by_path.entry(&record.path).or_default().push(record);
    }
    let mapped = processes::mappings().into_iter().map(|file| {
        (
            file.pid,
            file.path,
            Some((file.device, file.inode)),
            file.link,
        )
    });
    let scripts = processes::scripts()
        .into_iter()
        .map(|(pid, path)| (pid, RawPath::from(&*path), None, path));
    let (mut found, mut digests) = (Vec::new(), HashMap::new());
    for (pid, path, inode, content) in mapped.chain(scripts) {
        let Some(candidates) = by_path.get(&path) else {
            continue;
        };
        let digest = *digests
            .entry((path, inode))
            .or_insert_with(|| Some(scan_file::measure(&content).ok()?.0));
        let matching = candidates
            .iter()
            .filter(|record| Some(record.sha256) == digest);
        found.extend(matching.map(|&record| (record, pid)));
    }
    found
}
