//! Turns a finding into a verdict, counters and an event. A full ring buffer changes no verdict.

use aya_ebpf::{
    bindings::BPF_RB_AVAIL_DATA,
    helpers::{bpf_get_current_pid_tgid, bpf_get_current_uid_gid},
};
use binauth_common::{
    Words,
    decision::Reason,
    event::{Cause, Hook, Kind, LONG_PATH, PathHead, SHORT_PATH},
    state::Counters,
};

use crate::{
    kernel::{self, Dentry, Inode, Names, Reservation, Steps, Untyped},
    maps::{COUNTERS, EVENTS},
    policy, requests,
};

pub const RING_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub enum Verdict {
    Allow,
    Deny,
    /// Denied because of a writer.
    Busy,
}

impl Verdict {
    /// Literal values only: 6.12 rejects a program whose result it cannot bound.
    #[inline(always)]
    pub fn errno(self) -> i32 {
        const EPERM: i32 = 1;
        const ETXTBSY: i32 = 26;
        match self {
            Self::Allow => 0,
            Self::Deny => -EPERM,
            Self::Busy => -ETXTBSY,
        }
    }
}

/// What a hook has learnt about a file.
pub struct Finding {
    pub inode: Untyped<Inode>,
    pub dentry: Untyped<Dentry>,
    pub digest: Words,
    pub hook: Hook,
    /// The event to send, if any.
    pub kind: Option<Kind>,
}

impl Finding {
    #[inline(always)]
    pub fn new(inode: Untyped<Inode>, dentry: Untyped<Dentry>, hook: Hook) -> Self {
        Self {
            inode,
            dentry,
            digest: [0; 4],
            hook,
            kind: None,
        }
    }
}

#[inline(always)]
pub fn count(counter: impl FnOnce(&mut Counters) -> &mut u64) {
    if let Some(counters) = kernel::per_cpu(&COUNTERS) {
        counters.field(counter).count();
    }
}

#[inline(always)]
pub fn count_invalidation(cause: Cause) {
    count(|counters| &mut counters.invalidations[cause as usize]);
}

#[inline(always)]
pub fn conclude(finding: &mut Finding, reason: Reason) -> Verdict {
    if reason != Reason::Enrolled {
        return refuse(finding, reason, policy::enforces());
    }
    // Notices are hints. They leave half the buffer to refusals.
    if let Some(kind) = finding.kind
        && EVENTS.query(BPF_RB_AVAIL_DATA.into()) < RING_BYTES / 2
    {
        send(finding, kind, reason);
    }
    Verdict::Allow
}

#[inline(always)]
pub fn refuse(finding: &mut Finding, reason: Reason, enforces: bool) -> Verdict {
    let kind = if enforces {
        Kind::Denied
    } else {
        Kind::WouldDeny
    };
    if !requests::claim_canary() && !send(finding, kind, reason) {
        count_unreported(finding.hook, enforces, reason);
    }
    match reason {
        _ if !enforces => Verdict::Allow,
        Reason::OpenForWrite | Reason::InUse => Verdict::Busy,
        _ => Verdict::Deny,
    }
}

#[inline(always)]
fn count_unreported(hook: Hook, enforces: bool, reason: Reason) -> Option<()> {
    let index = |value: u8| kernel::opaque(value.into()) as usize;
    let by_hook = kernel::per_cpu(&COUNTERS)?.field(|counters| &mut counters.unreported);
    by_hook
        .at(index(hook as u8))?
        .at(index(enforces.into()))?
        .at(index(reason as u8))?
        .count();
    Some(())
}

#[inline(never)]
fn send(finding: &Finding, kind: Kind, reason: Reason) -> bool {
    match try_send::<SHORT_PATH>(finding, kind, reason) {
        Some(false) => try_send::<LONG_PATH>(finding, kind, reason).is_some(),
        sent => sent.is_some(),
    }
}

/// `None` if the ring buffer is full; `Some(false)` if the path needs a longer event.
#[inline(always)]
fn try_send<const LIMIT: usize>(finding: &Finding, kind: Kind, reason: Reason) -> Option<bool> {
    let mut event = Reservation::<LIMIT>::new(&EVENTS)?;
    let file = copy_path(event.file_names(), finding.dentry);
    if file.complete == 0 && LIMIT < LONG_PATH {
        event.discard();
        return Some(false);
    }
    let task = kernel::current_task().untyped();
    let exe = copy_path(event.exe_names(), task.memory().exe().dentry());
    let head = event.head();
    head.time = kernel::now();
    head.inode = finding.inode.number();
    head.digest = finding.digest;
    head.pid = (bpf_get_current_pid_tgid() >> 32) as u32;
    head.parent_pid = task.parent().pid();
    head.uid = bpf_get_current_uid_gid() as u32;
    head.kind = kind as u8;
    head.hook = finding.hook as u8;
    head.reason = reason as u8;
    head.exe = exe;
    head.file = file;
    kernel::copy_string(&mut head.parent_name, task.parent().name());
    kernel::copy_string(&mut head.cgroup, task.cgroups().unified().node().name());
    event.submit();
    Some(true)
}

struct PathCopy<const LIMIT: usize> {
    names: Names<LIMIT>,
    dentry: Untyped<Dentry>,
    length: u64,
}

impl<const LIMIT: usize> Steps for PathCopy<LIMIT> {
    #[inline(always)]
    fn step(&mut self, _: u32) -> bool {
        let parent = self.dentry.parent();
        let is_root = parent == self.dentry;
        // A memfd is its own root, and has a name.
        if self.length >= LIMIT as u64 || is_root && self.length != 0 {
            return true;
        }
        self.length += self.names.put(self.length, self.dentry.name());
        self.dentry = parent;
        false
    }
}

#[inline(always)]
fn copy_path<const LIMIT: usize>(names: Names<LIMIT>, dentry: Untyped<Dentry>) -> PathHead {
    let device = dentry.superblock().device();
    let mut copy = PathCopy {
        names,
        dentry,
        length: kernel::unknown_zero(),
    };
    kernel::run(&mut copy, LIMIT as u32);
    PathHead {
        device,
        length: copy.length as u16,
        complete: (copy.dentry.parent() == copy.dentry).into(),
    }
}
