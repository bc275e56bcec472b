//! May this file run?

use aya_ebpf::helpers::bpf_get_current_uid_gid;
use binauth_common::{
    decision::{Layer, Reason, Rules, Standing},
    event::Hook,
    location::Location,
    profile::Features,
    rules::Grant,
};

use crate::{
    cache,
    case::{Case, Finding},
    containers, digest,
    kernel::{self, File, Typed, Untyped, verified_once},
    location,
    policy::{self, Attempt, Generation},
    profile,
    report::{self, Verdict},
    tag,
    target::Target,
    usage,
};

/// Whether the hook may sleep, and so hash.
pub const HASHING: bool = true;
pub const CACHED_ONLY: bool = false;

#[inline(always)]
pub fn code<const CAN_HASH: bool>(file: Typed<File>, hook: Hook) -> Verdict {
    examine::<CAN_HASH>(file, hook, tag::compute(file), report::conclude)
}

/// As [`code`], but `conclude` draws the consequences of anything short of a cache hit. The tag
/// is from before the walk, so a change during that leaves one that never matches.
#[inline(always)]
pub fn examine<const CAN_HASH: bool>(
    file: Typed<File>,
    hook: Hook,
    tag: u64,
    conclude: impl Fn(&mut Finding, Reason) -> Verdict + Copy,
) -> Verdict {
    let inode = file.inode();
    let may_need_role = hook == Hook::Exec && kernel::has(Features::ROLES);
    if tag::matches(inode, tag) && !(may_need_role && profile::current().has(Features::ROLES)) {
        report::count(|counters| &mut counters.tag_hits[hook as usize]);
        return Verdict::Allow;
    }
    policy::steadily(|attempt| examine_closely::<CAN_HASH>(file, hook, tag, attempt, conclude))
}

/// All the calls from here share 512 bytes of stack, so this holds the data and does little.
#[inline(never)]
fn examine_closely<const CAN_HASH: bool>(
    file: Typed<File>,
    hook: Hook,
    tag: u64,
    attempt: Attempt,
    conclude: impl FnOnce(&mut Finding, Reason) -> Verdict,
) -> Option<Verdict> {
    Case::open(file.untyped(), hook, |case| {
        judge::<CAN_HASH>(case, file, hook, tag, attempt, conclude)
    })?
}

#[inline(always)]
fn judge<const CAN_HASH: bool>(
    case: &mut Case,
    file: Typed<File>,
    hook: Hook,
    tag: u64,
    attempt: Attempt,
    conclude: impl FnOnce(&mut Finding, Reason) -> Verdict,
) -> Option<Verdict> {
    // A workspace's tag is no pass for a module or a pinned file.
    let is_for_a_process = !matches!(hook, Hook::Open | Hook::Module | Hook::Kexec);
    if is_for_a_process && has_personal_tag(&case.finding.target, tag) != 0 {
        report::count(|counters| &mut counters.tag_hits[hook as usize]);
        return Some(Verdict::Allow);
    }
    if matches!(hook, Hook::Mmap | Hook::Mprotect) && is_plain_memory(file.untyped()) != 0 {
        return Some(Verdict::Allow);
    }
    if kernel::has(Features::CONTAINERS)
        && hook == Hook::Exec
        && kernel::preemptibly(case, |case| containers::awaits_binding(&case.finding)) != 0
    {
        return Some(Verdict::Again);
    }
    // The file of a mapping on an overlay is not the one that the slot is for.
    let tag = if case.finding.target.outer == file.untyped().inode() {
        tag
    } else {
        tag::NONE
    };
    let mut result = authenticate::<CAN_HASH>(case, file, hook, tag);
    if result != Reason::Enrolled && attempt.is_overtaken() {
        return None;
    }
    if is_for_a_process && is_in_workspace(&case.finding.target, result) {
        result = Reason::Enrolled;
        report::measure(&case.finding);
        remember_workspace_file(&case.finding.target, tag);
    }
    if kernel::has(Features::ANY_IMAGE)
        && matches!(hook, Hook::Exec | Hook::Mmap)
        && lacks_record(result)
        && kernel::preemptibly(case, |case| containers::awaits_search(&case.finding)) != 0
    {
        return Some(Verdict::Again);
    }
    if result == Reason::Enrolled {
        report::count(|counters| &mut counters.walked[hook as usize]);
        if hook != Hook::Exec {
            usage::note_file(&case.finding);
        }
    }
    Some(conclude(&mut case.finding, result))
}

verified_once! {
    fn is_plain_memory(file: Untyped<File>) -> u32 {
        file.is_plain_memory().into()
    }
}

/// A workspace excuses the lack of a record, and nothing else.
#[inline(always)]
pub fn is_in_workspace(target: &Target, refusal: Reason) -> bool {
    kernel::has(Features::WORKSPACES)
        && target.profile.has(Features::WORKSPACES)
        && lacks_record(refusal)
        && (location::is_below(target, Grant::workspace(target.profile.number()))
            || kernel::has(Features::HOMES) && location::is_at_home(target) != 0)
}

#[inline(always)]
pub fn lacks_record(refusal: Reason) -> bool {
    matches!(
        refusal,
        Reason::NotEnrolled
            | Reason::Modified
            | Reason::DigestUnavailable
            | Reason::ImageNotEnrolled
    )
}

verified_once! {
    fn remember_workspace_file(target: &Target, tag: u64) -> u32 {
        // In a profile with roles, only a program's verdict may leave a personal tag.
        if target.layer == Layer::NONE && !target.profile.has(Features::ROLES) {
            tag::store(target.outer, personal(target, tag, 0));
        }
        0
    }
}

/// The tag of a verdict that holds for this profile and user only. On an overlay it also names the
/// version of the inode beneath, whose writers cannot find the slot to clear it.
#[inline(always)]
fn personal(target: &Target, tag: u64, version: u64) -> u64 {
    let caller = u64::from(target.profile.0) << 32 | u64::from(bpf_get_current_uid_gid() as u32);
    let version = if target.layer == Layer::NONE {
        0
    } else {
        version
    };
    tag::narrow(tag, caller, version)
}

verified_once! {
    pub fn has_personal_tag(target: &Target, tag: u64) -> u32 {
        let version = match target.layer {
            Layer::NONE => 0,
            Layer::SPLIT => return 0,
            _ => match cache::find(target.inode) {
                Some(entry) => entry.version().get(),
                None => return 0,
            },
        };
        tag::matches(target.outer, personal(target, tag, version)).into()
    }
}

#[inline(always)]
fn authenticate<const CAN_HASH: bool>(
    case: &mut Case,
    file: Typed<File>,
    hook: Hook,
    tag: u64,
) -> Reason {
    // A tag knows nothing of mounts.
    let is_borrowed = case.describe(file.untyped());
    let tag = if is_borrowed { tag::NONE } else { tag };
    case.subject.needs_role = hook == Hook::Exec && case.subject.profile.has(Features::ROLES);
    let version = match digest::obtain::<CAN_HASH>(case, file) {
        Ok(version) => version,
        Err(reason) => return reason,
    };
    let digest = &case.finding.digest;
    // Asked first, or the deadline could pass between the two.
    let is_temporary = Generation::current().has(Location::ANYWHERE, digest, Grant::TEMPORARY);
    let tag = if is_temporary { tag::NONE } else { tag };
    let standing = match policy::judge(&case.subject, digest) {
        Ok(pass) => pass.standing(),
        Err(reason) => return reason,
    };
    match admit(case, version, tag, standing.0) {
        ADMITTED if digest::is_kept(case.subject.trust) => {}
        // Where no digest is kept, the content can change within one version.
        ADMITTED | ADMITTED_ANEW => report::measure(&case.finding),
        refusal => return report::refusal(refusal),
    }
    Reason::Enrolled
}

const ADMITTED: u32 = 0x100;
/// And this version of the file is not on the measurement list yet.
const ADMITTED_ANEW: u32 = 0x101;

verified_once! {
    /// Guards a file whose `version` has passed, and sets its authenticated bit.
    fn admit(case: &Case, version: u64, tag: u64, standing: u32) -> u32 {
        let (target, subject, standing) = (&case.finding.target, &case.subject, Standing(standing));
        // A library's verdict must not pass for that of a program that needs a role.
        let is_lenient = subject.profile.has(Features::ROLES) && !subject.needs_role;
        let is_fleeting = !digest::is_kept(subject.trust) || is_lenient && (standing != Standing::UNIVERSAL || subject.layer != Layer::NONE);
        let tag = match standing {
            _ if is_fleeting => tag::NONE,
            Standing::UNIVERSAL if target.layer == Layer::NONE => tag,
            Standing::UNIVERSAL | Standing::PERSONAL => personal(target, tag, version),
            _ => tag::NONE,
        };
        let Some(entry) = cache::find(target.inode) else { return Reason::CacheFull as u32 };
        // From here on writers yield to us. One that came earlier has advanced the version.
        entry.guarded().set(1);
        kernel::barrier();
        if entry.version().get() != version || target.layer != Layer::NONE && guard_overlay(target) == 0 {
            return Reason::OpenForWrite as u32;
        }
        if tag != tag::NONE {
            tag::store(target.outer, tag);
            // Audit mode lets writers in regardless.
            kernel::barrier();
            if entry.version().get() != version {
                tag::clear(target.outer);
            }
        }
        if !kernel::has(Features::MEASURE) || entry.measured().get() == version {
            return ADMITTED;
        }
        entry.measured().set(version);
        ADMITTED_ANEW
    }
}

verified_once! {
    /// A writer through the overlay gets a new inode beneath, and whoever reads the file then reads
    /// that one: a running script would change. So the overlay's own inode is guarded too.
    fn guard_overlay(target: &Target) -> u32 {
        let Some(entry) = cache::find_or_insert(target.outer) else { return 0 };
        entry.guarded().set(1);
        kernel::barrier();
        (target.outer.writers() <= 0 && !target.has_split()).into()
    }
}
