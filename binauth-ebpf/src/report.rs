//! Turns a finding into a verdict, counters and an event. A full ring buffer changes no verdict.

use aya_ebpf::bindings::BPF_RB_AVAIL_DATA;
use binauth_common::{
    decision::Reason,
    event::{Cause, Hook, Kind},
    profile::{Features, Profile},
    state::Counters,
};

use crate::{
    case::Finding,
    event::send,
    kernel::{self, verified_once},
    maps::{COUNTERS, EVENTS, RING_BYTES},
    policy, requests,
    target::Target,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Allow,
    /// Let through by audit mode.
    WouldDeny,
    Deny,
    /// Denied because of a writer.
    Busy,
    /// The daemon has been asked, and the system call is to start again.
    Again,
}

impl Verdict {
    #[inline(always)]
    pub fn refuses(self) -> bool {
        matches!(self, Self::Deny | Self::Busy | Self::Again)
    }

    /// Literal values only: 6.12 rejects a program whose result it cannot bound.
    #[inline(always)]
    pub fn errno(self) -> i32 {
        const EPERM: i32 = 1;
        const ETXTBSY: i32 = 26;
        const ERESTARTNOINTR: i32 = 513;
        if !self.refuses() {
            0
        } else if kernel::opaque(self as u64) == Self::Busy as u64 {
            -ETXTBSY
        } else if kernel::has(Features::CONTAINERS)
            && kernel::opaque(self as u64) == Self::Again as u64
        {
            -ERESTARTNOINTR
        } else {
            -EPERM
        }
    }
}

/// The reason whose code a global function returned. One that is misused returns 0, which refuses too.
#[inline(always)]
pub fn refusal(code: u32) -> Reason {
    let reason = Reason::from_code(code as u8).filter(|&reason| reason != Reason::Enrolled);
    reason.unwrap_or(Reason::NotEnrolled)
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
        let enforces = is_enforced(finding.hook as u32, reason as u32, finding.target.profile.0);
        return refuse(finding, reason, enforces != 0);
    }
    // Notices are hints. They leave half the buffer to refusals.
    if let Some(kind) = finding.kind
        && is_ring_half_free()
    {
        send(finding, kind, reason);
    }
    Verdict::Allow
}

#[inline(always)]
fn is_ring_half_free() -> bool {
    EVENTS.query(BPF_RB_AVAIL_DATA.into()) < RING_BYTES / 2
}

verified_once! {
    /// By the profile's mode, unless the setting that objects is still being tried out.
    fn is_enforced(hook: u32, reason: u32, profile: u32) -> u32 {
        let (is_hook, is_reason) = (|it: Hook| hook == it as u32, |it: Reason| reason == it as u32);
        if is_reason(Reason::Sealed) {
            return (policy::host_enforces() && !kernel::has(Features::AUDIT_SEAL)).into();
        }
        if is_reason(Reason::KernelModified) {
            return policy::host_enforces().into();
        }
        let trial = if hook & ACT != 0 && !is_reason(Reason::KernelAccess) {
            Features::AUDIT_MEMORY
        } else if is_hook(Hook::Script) {
            Features::AUDIT_SCRIPTS
        } else if is_hook(Hook::Module) || hook & !ACT == Hook::Kexec as u32 {
            Features::AUDIT_KERNEL
        } else if hook & !ACT == Hook::Bpf as u32 {
            Features::AUDIT_BPF
        } else if is_reason(Reason::KernelAccess) {
            Features::AUDIT_RAW_MEMORY
        } else {
            Features::NONE
        };
        (policy::enforces(Profile(profile)) && !Profile(profile).has(trial)).into()
    }
}

/// Added to a hook's code: the refusal is of an act, not of a file.
const ACT: u32 = 0x100;

/// Refuses something other than a file. The event names the caller's program.
#[inline(never)]
pub fn refuse_act(hook: Hook, reason: Reason, profile: Profile) -> Verdict {
    let program = kernel::current_task().untyped().memory().exe();
    let target = Target::plain(program.inode(), program.dentry(), profile);
    let enforces = is_enforced(hook as u32 | ACT, reason as u32, profile.0);
    refuse(&mut Finding::new(target, hook), reason, enforces != 0)
}

/// Tells the daemon of a file for the measurement list, or else counts the gap.
#[inline(always)]
pub fn measure(finding: &Finding) {
    if kernel::has(Features::MEASURE) && !send(finding, Kind::Ran, Reason::Enrolled) {
        count(|counters| &mut counters.unmeasured);
    }
}

#[inline(always)]
pub fn refuse(finding: &mut Finding, reason: Reason, enforces: bool) -> Verdict {
    let kind = if enforces {
        Kind::Denied
    } else {
        Kind::WouldDeny
    };
    // Anyone can cause refusals, and they must not crowd out the measurements.
    let has_room = || !(enforces && kernel::has(Features::MEASURE)) || is_ring_half_free();
    if !(requests::claim_canary() || has_room() && send(finding, kind, reason)) {
        count_unreported(finding.hook, enforces, reason);
    }
    match reason {
        _ if !enforces => Verdict::WouldDeny,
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
