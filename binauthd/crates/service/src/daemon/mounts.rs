//! Has the enforcer follow the mount table. A container's start changes that several times, in ways
//! that mean nothing to the hooks, and those changes are left to the periodic check.

use std::{
    collections::HashSet,
    fs::File,
    io::{Read, Seek},
};

use binauth_common::profile::Features;
use binauth_host::clock::Wakeups;
use binauth_policy::{Mount, Mounts, Policy};
use rustix::event::{PollFd, PollFlags, poll};

use crate::enforcer::Handle;

/// After a sleep, catching up with the mounts also replaces the cache.
pub(super) fn follow(enforcer: &Handle, mut table: &File, wakeups: &Wakeups) {
    let (mut before, mut now) = (Vec::new(), Vec::new());
    loop {
        let mut sources = [
            PollFd::new(wakeups, PollFlags::IN),
            PollFd::new(table, PollFlags::PRI),
        ];
        if poll(&mut sources, None).is_err() {
            continue;
        }
        let has_woken = !sources[0].revents().is_empty();
        wakeups.clear();
        let state = enforcer.state();
        let can_wait = state.config.profiles.features.has_any(Features::CONTAINERS) && {
            std::mem::swap(&mut before, &mut now);
            now.clear();
            table
                .rewind()
                .and_then(|()| table.read_to_end(&mut now))
                .is_ok()
                && are_of_containers(
                    &changed(&before, &now),
                    &state.filesystems.mounts,
                    &enforcer.policy(),
                )
        };
        if has_woken || !can_wait {
            enforcer.follow_mounts();
        }
    }
}

/// The mounts that are in only one of two tables.
fn changed(before: &[u8], now: &[u8]) -> Mounts {
    fn lines(table: &[u8]) -> impl Iterator<Item = &[u8]> {
        let mut start = 0;
        memchr::memchr_iter(b'\n', table)
            .map(move |end| &table[std::mem::replace(&mut start, end + 1)..=end])
    }

    // New mounts come last.
    let same = lines(before).zip(lines(now)).take_while(|(a, b)| a == b);
    let same = same.map(|(line, _)| line.len()).sum();
    let [before, now] = [before, now].map(|table| HashSet::<_>::from_iter(lines(&table[same..])));
    Mounts::parse(&Vec::from_iter(before.symmetric_difference(&now).copied()).concat())
}

/// No change at all may mean that a mount was replaced by its like, so that does not count.
fn are_of_containers(changed: &Mounts, known: &Mounts, policy: &Policy) -> bool {
    let is_of_a_container = |mount: &Mount| {
        let point = &*mount.point;
        let has_the_shape = match &*mount.kind {
            "nsfs" => true,
            "tmpfs" => point.ends_with("shm"),
            "overlay" => point.ends_with("merged") || point.ends_with("rootfs"),
            // podman binds its storage onto itself.
            _ => known.place_of(point) == mount.place_of(point),
        };
        has_the_shape && policy.records_under(&point.into()).next().is_none()
    };
    changed.iter().next().is_some() && changed.iter().all(is_of_a_container)
}

#[cfg(test)]
mod tests {
    use binauth_policy::testing::policy;

    use super::*;

    #[test]
    fn only_the_mounts_of_containers_can_wait() {
        let root = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n";
        let can_wait = |line: &str| {
            let (known, with) = (Mounts::parse(root.as_bytes()), format!("{root}{line}"));
            let policy = policy(&[("/srv/rootfs/bin/a", "")]);
            let [mounted, unmounted] = [(root, &*with), (&with, root)].map(|(before, now)| {
                are_of_containers(&changed(before.as_bytes(), now.as_bytes()), &known, &policy)
            });
            assert_eq!(mounted, unmounted);
            mounted
        };
        let root_of_one = "2 1 0:40 / /var/lib/docker/1/merged rw - overlay overlay rw\n";
        assert!(can_wait(root_of_one));
        assert!(can_wait("2 1 0:41 / /var/lib/c/shm rw - tmpfs shm rw\n"));
        assert!(can_wait(
            "2 1 8:1 /var/lib/c /var/lib/c rw - ext4 /dev/sda1 rw\n"
        ));
        assert!(!can_wait(
            "2 1 8:1 /usr /var/lib/c rw - ext4 /dev/sda1 rw\n"
        ));
        assert!(!can_wait(
            "2 1 0:40 / /srv/rootfs rw - overlay overlay rw\n"
        ));
        assert!(!can_wait("2 1 0:41 / /run/user/1000 rw - tmpfs tmpfs rw\n"));
        assert!(!can_wait(&format!(
            "{root_of_one}3 1 7:0 / /snap/a/1 ro - squashfs /dev/loop0 ro\n"
        )));
        assert!(!can_wait(""));
    }
}
