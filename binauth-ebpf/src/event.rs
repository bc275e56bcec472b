//! Builds events.

use aya_ebpf::{
    bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP},
    helpers::{bpf_get_current_pid_tgid, bpf_get_current_uid_gid},
};
use binauth_common::{
    Words,
    decision::Reason,
    event::{EventHead, Hook, Kind, LONG_NAMES, SHORT_NAMES, UNSET},
    layout::ABSENT,
    profile::{Features, MAX_CGROUP_LEVELS},
    rules::NO_DIGEST,
};

use crate::{
    arguments::copy_arguments,
    case::Finding,
    containers,
    kernel::{self, Reservation, constant, verified_once},
    maps::{EVENTS, RING_BYTES, RUNS},
    paths::{copy_long_path, copy_short_path},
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
        let Some(mut short) = reserve::<SHORT_NAMES>(codes) else { return 0 };
        let (head, names) = short.parts();
        copy_short_path(names, dentry, &mut head.file);
        if head.file.complete != 0 {
            finish(short, target, digest, codes);
            return 1;
        }
        short.discard();
        let Some(mut long) = reserve::<LONG_NAMES>(codes) else { return 0 };
        let (head, names) = long.parts();
        copy_long_path(names, dentry, &mut head.file);
        finish(long, target, digest, codes);
        1
    }
}

#[inline(always)]
fn is_of_a_use(codes: u32) -> bool {
    codes as u8 == Kind::Started as u8 || codes as u8 == Kind::Seen as u8
}

#[inline(always)]
fn reserve<const ROOM: usize>(codes: u32) -> Option<Reservation<EventHead, ROOM>> {
    Reservation::for_event(if is_of_a_use(codes) { &RUNS } else { &EVENTS })
}

#[inline(always)]
fn finish<const ROOM: usize>(
    mut event: Reservation<EventHead, ROOM>,
    target: &Target,
    digest: &Words,
    codes: u32,
) {
    let (head, _) = event.parts();
    // First, while no register holds a pointer to the stack.
    describe_caller(head);
    head.inode = target.outer.number();
    head.layer = target.layer.0.into();
    head.profile = target.profile.number();
    head.digest = *digest;
    [head.kind, head.hook, head.reason, _] = codes.to_le_bytes();
    if let Some(arguments) = event.arguments() {
        copy_arguments(arguments, codes >> 8 & 0xff);
    }
    // The daemon collects uses in batches, which costs far less than a wake-up for each.
    event.submit(if !is_of_a_use(codes) {
        0
    } else if RUNS.query(BPF_RB_AVAIL_DATA.into()) < RING_BYTES / 4 {
        BPF_RB_NO_WAKEUP
    } else {
        BPF_RB_FORCE_WAKEUP
    });
}

verified_once! {
    /// Takes nothing from the stack, for the reason given at [`binauth_common::steps`].
    fn describe_caller(head: &mut EventHead) -> u32 {
        let task = kernel::current_task().untyped();
        head.time = kernel::now();
        head.pid = (bpf_get_current_pid_tgid() >> 32) as u32;
        head.execs = kernel::current_task().execs() as u16;
        head.parent_pid = task.parent().pid();
        head.uid = bpf_get_current_uid_gid() as u32;
        kernel::copy_string(&mut head.parent_name, task.parent().name());
        kernel::copy_string(&mut head.terminal, task.signals().terminal().name());
        let has_audit = constant!(task_login_uid) != ABSENT;
        (head.login_uid, head.session) = if has_audit { (task.login_uid(), task.session()) } else { (UNSET, UNSET) };
        head.image = NO_DIGEST;
        if kernel::has(Features::CONTAINERS) && let Some(binding) = containers::binding(containers::root_of_caller()) {
            head.image = binding.field(|binding| &mut binding.image).get();
        }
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
