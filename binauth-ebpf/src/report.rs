//! Turns a finding into a verdict, counters and an event. A full ring buffer changes no verdict.

use aya_ebpf::bindings::BPF_RB_AVAIL_DATA;
use binauth_common::{
    Words,
    decision::Reason,
    event::{Cause, Hook, Kind},
    state::Counters,
};

use crate::{
    event::send,
    kernel::{self, Dentry, Inode, Untyped},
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
