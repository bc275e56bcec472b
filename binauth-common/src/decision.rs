//! The verdict, as a pure function of a file's facts and the rules. The BPF programs, `explain`
//! and the lock-out check all call it.

use crate::{
    Words,
    location::Location,
    named_enum,
    rules::{Grant, Place, Privileges, Trust},
};

named_enum! {
    /// Why a file may or may not run. Codes cross the kernel boundary: add variants at the end.
    Reason {
        Enrolled = "enrolled",
        NotEnrolled = "not-enrolled",
        Modified = "modified",
        /// Only user space says this: the kernel does not hash a file at an unknown location.
        WrongLocation = "wrong-location",
        Revoked = "revoked",
        OpenForWrite = "open-for-write",
        UntrustedFilesystem = "untrusted-filesystem",
        AnonymousCode = "anonymous-code",
        GainedPrivilege = "gained-privilege",
        /// The hook could not get a digest that is known to be fresh.
        DigestUnavailable = "digest-unavailable",
        CacheFull = "cache-full",
        /// A write to authenticated code that some process has open.
        InUse = "in-use",
    }
}

/// The rules of one policy generation.
pub trait Rules {
    fn place(&self, location: Location) -> Option<Place>;
    fn has(&self, location: Location, digest: &Words, grant: Grant) -> bool;
    /// Whether [`Grant::capability`] holds for every bit of `mask`.
    fn has_capabilities(&self, location: Location, digest: &Words, mask: u64) -> bool;
}

/// What is known of a file without reading it.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Subject {
    pub location: Location,
    pub size: u64,
    pub trust: Trust,
    /// Hard links: none once the file is deleted.
    pub links: u32,
}

/// Refuses what no digest could save, so that only plausible files are ever hashed.
#[inline(always)]
pub fn screen(rules: &impl Rules, file: &Subject) -> Result<(), Reason> {
    match file.trust {
        Trust::NONE => return Err(Reason::UntrustedFilesystem),
        Trust::ANONYMOUS => return Err(Reason::AnonymousCode),
        _ => {}
    }
    let admits = |location| {
        rules
            .place(location)
            .is_some_and(|place| place.admits(file.size))
    };
    if admits(file.location) || admits(Location::sized(file.size)) || admits(Location::ANY_SIZE) {
        Ok(())
    } else {
        Err(mismatch(rules, file))
    }
}

/// Judges a file that passed [`screen`]. On success, names the location whose rule allowed it.
#[inline(always)]
pub fn judge(rules: &impl Rules, file: &Subject, digest: &Words) -> Result<Location, Reason> {
    let runs_at = |location| {
        rules.has(location, digest, Grant::RUN)
            || rules.has(location, digest, Grant::RUN_UNCHECKED)
            || file.links == 0 && rules.has(location, digest, Grant::RUN_DELETED)
    };
    if rules.has(Location::ANYWHERE, digest, Grant::BANNED) {
        Err(Reason::Revoked)
    } else if runs_at(file.location) {
        Ok(file.location)
    } else if runs_at(Location::ANYWHERE) {
        Ok(Location::ANYWHERE)
    } else {
        Err(mismatch(rules, file))
    }
}

/// Judges the privileges of a file that [`judge`] allowed by the rule at `location`.
#[inline(always)]
pub fn judge_privileges(
    rules: &impl Rules,
    location: Location,
    digest: &Words,
    privileges: &Privileges,
) -> Result<(), Reason> {
    let has = |grant| rules.has(location, digest, grant);
    let allowed = has(Grant::RUN_UNCHECKED)
        || privileges
            .set_user
            .is_none_or(|uid| has(Grant::set_user(uid)))
            && privileges
                .set_group
                .is_none_or(|gid| has(Grant::set_group(gid)))
            && rules.has_capabilities(location, digest, privileges.capabilities);
    if allowed {
        Ok(())
    } else {
        Err(Reason::GainedPrivilege)
    }
}

#[inline(always)]
fn mismatch(rules: &impl Rules, file: &Subject) -> Reason {
    if rules.place(file.location).is_some() {
        Reason::Modified
    } else {
        Reason::NotEnrolled
    }
}
