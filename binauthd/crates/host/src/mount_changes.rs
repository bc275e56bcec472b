//! The mounts that have come or gone since the last look. The kernel takes long to print a table of
//! hundreds, so where it can, it is asked about the new ones alone.

use std::{
    collections::{BTreeMap, HashSet, btree_map::Entry},
    ffi::OsStr,
    fs::{self, File},
    io,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
};

use binauth_policy::{Device, Mount, Mounts};

use crate::sys::mounts::Namespace;

pub struct MountChanges(Seen);

enum Seen {
    Listed(Namespace, BTreeMap<u64, Mount>),
    /// The table's path, and its last text.
    Printed(PathBuf, Vec<u8>),
}

impl MountChanges {
    /// For the mounts that this process has. At the first look, all are new.
    pub fn of(pid: u32) -> Self {
        let namespace =
            File::open(format!("/proc/{pid}/ns/mnt")).and_then(|file| Namespace::of(&file));
        Self(match namespace {
            Ok(namespace) if namespace.list().is_ok() => Seen::Listed(namespace, BTreeMap::new()),
            _ => Seen::Printed(format!("/proc/{pid}/mountinfo").into(), Vec::new()),
        })
    }

    /// A mount that was only moved may be missing.
    pub fn look(&mut self) -> io::Result<Vec<Mount>> {
        match &mut self.0 {
            Seen::Listed(namespace, known) => {
                let ids = namespace.list()?;
                let gone = known.extract_if(.., |id, _| ids.binary_search(id).is_err());
                let mut changed: Vec<_> = gone.map(|(_, mount)| mount).collect();
                for id in ids {
                    if let Entry::Vacant(entry) = known.entry(id) {
                        changed.push(entry.insert(describe(namespace, id)?).clone());
                    }
                }
                Ok(changed)
            }
            Seen::Printed(path, last) => {
                let before = std::mem::replace(last, fs::read(path)?);
                Ok(difference(&before, last))
            }
        }
    }
}

fn describe(namespace: &Namespace, id: u64) -> io::Result<Mount> {
    /// The superblock's device, the mount's root and point, and the filesystem's type.
    const MASK: u64 = 0x1 | 0x8 | 0x10 | 0x20;
    /// Offsets in `struct statmount`. Those of a text in turn hold its offset in the strings.
    const MAJOR: usize = 16;
    const MINOR: usize = 20;
    const KIND: usize = 36;
    const ROOT: usize = 104;
    const POINT: usize = 108;
    const STRINGS: usize = 512;
    let mut answer = vec![0; STRINGS + 3 * libc::PATH_MAX as usize];
    namespace.stat(id, MASK, &mut answer)?;
    let number = |at: usize| bytemuck::pod_read_unaligned::<u32>(&answer[at..at + 4]);
    let text = |at| {
        let rest = answer
            .get(STRINGS + number(at) as usize..)
            .unwrap_or_default();
        OsStr::from_bytes(rest.split(|&byte| byte == 0).next().unwrap_or_default())
    };
    let device = Device::new(number(MAJOR), number(MINOR));
    Ok(Mount::new(
        device,
        text(ROOT).into(),
        text(POINT).into(),
        text(KIND).to_string_lossy().into(),
    ))
}

/// The mounts that are in only one of two tables.
fn difference(before: &[u8], now: &[u8]) -> Vec<Mount> {
    fn lines(table: &[u8]) -> impl Iterator<Item = &[u8]> {
        let mut start = 0;
        memchr::memchr_iter(b'\n', table)
            .map(move |end| &table[std::mem::replace(&mut start, end + 1)..=end])
    }

    // New mounts come last.
    let same = lines(before).zip(lines(now)).take_while(|(a, b)| a == b);
    let same = same.map(|(line, _)| line.len()).sum();
    let [before, now] = [before, now].map(|table| HashSet::<_>::from_iter(lines(&table[same..])));
    let changed = Vec::from_iter(before.symmetric_difference(&now).copied()).concat();
    Mounts::parse(&changed).iter().cloned().collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_table_that_changes_in_the_middle_gives_both_sides() {
        let line = |id: u32| format!("{id} 1 0:{id} / /{id} rw - tmpfs tmpfs rw\n");
        let [before, now] = [[2, 3, 4], [2, 4, 5]].map(|ids| ids.map(line).concat());
        let changed = difference(before.as_bytes(), now.as_bytes());
        assert_eq!(
            BTreeSet::from_iter(changed.iter().map(|it| it.id)),
            [3, 5].into()
        );
    }

    #[test]
    fn the_first_look_has_the_mounts_that_the_kernel_prints() {
        let facts = |mount: &Mount| {
            (
                mount.point.clone(),
                mount.place_of(&mount.point).map(|it| (it.device, it.path)),
                mount.kind.clone(),
            )
        };
        let printed = Mounts::parse(&fs::read("/proc/self/mountinfo").unwrap());
        let mut changes = MountChanges::of(std::process::id());
        let found = BTreeSet::from_iter(changes.look().unwrap().iter().map(facts));
        // Other tests mount things meanwhile.
        let lasting: Vec<_> = printed
            .iter()
            .filter(|it| ["proc", "sysfs"].contains(&&*it.kind))
            .collect();
        assert!(
            !lasting.is_empty() && lasting.iter().all(|it| found.contains(&facts(it))),
            "{found:?}"
        );
        assert!(changes.look().unwrap().iter().all(|it| it.kind != "sysfs"));
    }
}
