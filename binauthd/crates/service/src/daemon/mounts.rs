//! Has the enforcer follow the mount table. A container's start changes that several times, in ways
//! that mean nothing to the hooks, and those changes are left to the periodic check.

use std::fs::File;

use binauth_common::profile::Features;
use binauth_host::{clock::Wakeups, mount_changes::MountChanges};
use binauth_policy::{Mount, Mounts, Policy};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::enforcer::Handle;

/// After a sleep, catching up with the mounts also replaces the cache.
pub(super) fn follow(enforcer: &Handle, table: &File, wakeups: &Wakeups) {
    let mut changes = MountChanges::of_the_host();
    // For what came before the notices began.
    if poll(
        &mut [PollFd::new(table, PollFlags::PRI)],
        Some(&Timespec::default()),
    ) != Ok(0)
    {
        enforcer.follow_mounts();
    }
    loop {
        let mut sources = [
            PollFd::new(wakeups, PollFlags::IN),
            match changes.notices() {
                Some(notices) => PollFd::new(notices, PollFlags::IN),
                None => PollFd::new(table, PollFlags::PRI),
            },
        ];
        if poll(&mut sources, None).is_err() {
            continue;
        }
        let has_woken = !sources[0].revents().is_empty();
        wakeups.clear();
        let state = enforcer.state();
        let has_containers = state.config.profiles.features.has_any(Features::CONTAINERS);
        // Notices stay readable until a look takes them.
        let changed = (has_containers || changes.notices().is_some()).then(|| changes.look());
        let can_wait = has_containers
            && matches!(changed, Some(Ok(changed))
                if are_of_containers(&changed, &state.filesystems.mounts, &enforcer.policy()));
        if has_woken || !can_wait {
            enforcer.follow_mounts();
        }
    }
}

/// No change at all may mean that a mount was moved, or replaced by its like, so that does not count.
fn are_of_containers(changed: &[Mount], known: &Mounts, policy: &Policy) -> bool {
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
    !changed.is_empty() && changed.iter().all(is_of_a_container)
}

#[cfg(test)]
mod tests {
    use binauth_policy::testing::policy;

    use super::*;

    #[test]
    fn only_the_mounts_of_containers_can_wait() {
        let root = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n";
        let can_wait = |lines: &str| {
            let changed = Vec::from_iter(Mounts::parse(lines.as_bytes()).iter().cloned());
            let policy = policy(&[("/srv/rootfs/bin/a", "")]);
            are_of_containers(&changed, &Mounts::parse(root.as_bytes()), &policy)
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
