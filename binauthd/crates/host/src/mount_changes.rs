//! The mounts that have come or gone since the last look. The kernel takes long to print a table of
//! hundreds, so where it can, it is asked about the new ones alone.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::PathBuf,
};

use binauth_policy::{Device, Mount, Mounts};

use crate::sys::mounts::{Namespace, subscribe};

pub struct MountChanges {
    seen: Seen,
    notices: Option<File>,
}

enum Seen {
    Listed(Namespace, BTreeMap<u64, Mount>),
    /// The table's path, and its last text.
    Printed(PathBuf, Vec<u8>),
}

fn namespace_of(pid: u32) -> io::Result<File> {
    File::open(format!("/proc/{pid}/ns/mnt"))
}

impl MountChanges {
    /// For the mounts that this process has. At the first look, all are new.
    fn of(pid: u32) -> Self {
        let seen = match namespace_of(pid).and_then(|file| Namespace::of(&file)) {
            Ok(namespace) if namespace.list().is_ok() => Seen::Listed(namespace, BTreeMap::new()),
            _ => Seen::Printed(format!("/proc/{pid}/mountinfo").into(), Vec::new()),
        };
        Self {
            seen,
            notices: None,
        }
    }

    pub fn of_the_host() -> Self {
        let mut changes = Self::of(1);
        if matches!(changes.seen, Seen::Listed(..)) {
            changes.notices = namespace_of(1).and_then(|file| subscribe(&file)).ok();
        }
        changes
    }

    /// Readable when there is a change. Without it, poll the table.
    pub fn notices(&self) -> Option<&File> {
        self.notices.as_ref()
    }

    /// A mount that was only moved may be missing.
    pub fn look(&mut self) -> io::Result<Vec<Mount>> {
        match &mut self.seen {
            Seen::Listed(namespace, known) => {
                let named = self.notices.as_ref().and_then(read_notices);
                let changed = match named.filter(|_| !known.is_empty()) {
                    Some(ids) => look_at(namespace, known, ids),
                    None => look_at_all(namespace, known),
                };
                // The next look starts afresh, or notices that this one took would be lost.
                changed.inspect_err(|_| known.clear())
            }
            Seen::Printed(path, last) => {
                let before = std::mem::replace(last, fs::read(path)?);
                Ok(difference(&before, last))
            }
        }
    }
}

/// The IDs of the mounts that are waiting to be read of, unless some were lost.
fn read_notices(mut group: &File) -> Option<BTreeSet<u64>> {
    let (mut events, mut buffer) = (Vec::new(), [0; 4096]);
    loop {
        match group.read(&mut buffer) {
            Ok(length @ 1..) => events.extend(&buffer[..length]),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return mounts_in(&events),
            _ => return None,
        }
    }
}

fn mounts_in(events: &[u8]) -> Option<BTreeSet<u64>> {
    /// `struct fanotify_event_metadata`, and then `struct fanotify_event_info_mnt`. An event that
    /// reports an overflow is shorter.
    const LENGTH: u32 = 40;
    let id = |event: &[u8]| {
        let id = event.get(32..)?.try_into().map(u64::from_ne_bytes).ok();
        id.filter(|_| event.starts_with(&LENGTH.to_ne_bytes()))
    };
    events.chunks(LENGTH as usize).map(id).collect()
}

fn look_at(
    namespace: &Namespace,
    known: &mut BTreeMap<u64, Mount>,
    ids: BTreeSet<u64>,
) -> io::Result<Vec<Mount>> {
    let mut changed = Vec::new();
    for id in ids {
        changed.extend(known.remove(&id));
        match describe(namespace, id) {
            Ok(mount) => changed.push(known.entry(id).or_insert(mount).clone()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Ok(changed)
}

fn look_at_all(namespace: &Namespace, known: &mut BTreeMap<u64, Mount>) -> io::Result<Vec<Mount>> {
    let ids = namespace.list()?;
    let gone = known.keys().filter(|id| ids.binary_search(id).is_err());
    let new = ids.iter().filter(|id| !known.contains_key(id));
    let differing = gone.chain(new).copied().collect();
    look_at(namespace, known, differing)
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
    fn notices_name_their_mounts_unless_the_queue_overflowed() {
        let event = |id: u64| [40, 0x100_0000, 0, 0x10_0007, id];
        let overflow = [24, 0x4000, 0];
        let read = |words: &[&[u64]]| mounts_in(bytemuck::cast_slice(&words.concat()));
        assert_eq!(
            read(&[&event(9), &event(7), &event(9)]),
            Some([7, 9].into())
        );
        assert_eq!(read(&[&event(9), &overflow]), None);
        assert_eq!(read(&[&overflow, &event(9)]), None);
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
