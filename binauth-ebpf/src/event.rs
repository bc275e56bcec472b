//! Builds events.

use aya_ebpf::helpers::{bpf_get_current_pid_tgid, bpf_get_current_uid_gid};
use binauth_common::{
    Words,
    decision::Reason,
    event::{EventHead, Hook, Kind, LONG_NAMES, PathHead, SHORT_NAMES},
    profile::MAX_CGROUP_LEVELS,
};

use crate::{
    kernel::{self, Dentry, Reservation, Untyped, verified_once},
    maps::EVENTS,
    report::Finding,
    target::Target,
};

/// Says whether the ring buffer had room.
#[inline(always)]
pub fn send(finding: &Finding, kind: Kind, reason: Reason) -> bool {
    let hook: Hook = finding.hook;
    let codes = u32::from_le_bytes([kind as u8, hook as u8, reason as u8, 0]);
    send_event(&finding.target, &finding.digest, codes) != 0
}

verified_once! {
    fn send_event(target: &Target, digest: &Words, codes: u32) -> u32 {
        let dentry = target.dentry;
        let Some(mut short) = Reservation::<SHORT_NAMES>::new(&EVENTS) else { return 0 };
        let (head, names) = short.parts();
        copy_short_path(names, dentry, &mut head.file);
        if head.file.complete != 0 {
            fill_event(head, target, digest, codes);
            short.submit();
            return 1;
        }
        short.discard();
        let Some(mut long) = Reservation::<LONG_NAMES>::new(&EVENTS) else { return 0 };
        let (head, names) = long.parts();
        copy_long_path(names, dentry, &mut head.file);
        fill_event(head, target, digest, codes);
        long.submit();
        1
    }
}

#[inline(always)]
fn fill_event(head: &mut EventHead, target: &Target, digest: &Words, codes: u32) {
    head.inode = target.outer.number();
    head.layer = target.layer.0;
    head.profile = target.profile.number();
    head.digest = *digest;
    [head.kind, head.hook, head.reason, _] = codes.to_le_bytes();
    describe_caller(head);
}

verified_once! {
    /// Takes nothing from the stack, for the reason given at [`binauth_common::steps`].
    fn describe_caller(head: &mut EventHead) -> u32 {
        let task = kernel::current_task().untyped();
        head.time = kernel::now();
        head.pid = (bpf_get_current_pid_tgid() >> 32) as u32;
        head.parent_pid = task.parent().pid();
        head.uid = bpf_get_current_uid_gid() as u32;
        kernel::copy_string(&mut head.parent_name, task.parent().name());
        head.cgroup_length = 0;
        let levels = task.cgroups().unified().level().min(MAX_CGROUP_LEVELS);
        kernel::repeat(levels, &mut &mut *head, |head, above| copy_cgroup_name(head, above));
        copy_short_path(&mut head.exe_names, task.memory().exe().dentry(), &mut head.exe)
    }
}

verified_once! {
    fn copy_cgroup_name(head: &mut EventHead, above: u32) -> u32 {
        let cgroup = kernel::current_task().untyped().cgroups().unified();
        let name = cgroup.ancestor(above.wrapping_add(1)).node().name();
        let Some(length) = kernel::put_name(&mut head.cgroup_names, head.cgroup_length.into(), name) else {
            return kernel::STOP;
        };
        head.cgroup_length = head.cgroup_length.wrapping_add(length as u32);
        kernel::CONTINUE
    }
}

/// How far a path has been copied.
#[repr(C)]
struct Progress {
    dentry: Untyped<Dentry>,
    length: u64,
}

#[inline(always)]
fn copy_name<const ROOM: usize>(names: &mut [u8; ROOM], progress: &mut Progress) -> u32 {
    let parent = progress.dentry.parent();
    // A memfd is its own root, and has a name.
    if parent == progress.dentry && progress.length != 0 {
        return kernel::STOP;
    }
    let Some(length) = kernel::put_name(names, progress.length, progress.dentry.name()) else {
        return kernel::STOP;
    };
    *progress = Progress {
        dentry: parent,
        length: progress.length.wrapping_add(length),
    };
    kernel::CONTINUE
}

macro_rules! path_copier {
    ($copy_path:ident, $copy_name:ident, $room:ident) => {
        verified_once! {
            fn $copy_name(names: &mut [u8; $room], progress: &mut Progress) -> u32 {
                copy_name(names, progress)
            }
        }

        verified_once! {
            fn $copy_path(names: &mut [u8; $room], dentry: Untyped<Dentry>, head: &mut PathHead) -> u32 {
                let mut progress = Progress { dentry, length: 0 };
                kernel::repeat($room as u32, &mut (names, &mut progress), |(names, progress), _| $copy_name(names, progress));
                *head = PathHead {
                    device: dentry.superblock().device(),
                    length: progress.length as u16,
                    complete: (progress.dentry.parent() == progress.dentry).into(),
                };
                0
            }
        }
    };
}

path_copier!(copy_short_path, copy_short_name, SHORT_NAMES);
path_copier!(copy_long_path, copy_long_name, LONG_NAMES);
