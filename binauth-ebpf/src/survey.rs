//! Tells cheaply whether a file that is only being read has a record. Most have none, and a tag
//! remembers that.

use binauth_common::{event::Hook, location::Location, rules::Trust};

use crate::{
    cache,
    check::{self, HASHING},
    digest,
    kernel::{File, Inode, Typed, Untyped, verified_once},
    policy, profile,
    report::Finding,
    tag,
    target::Target,
};

#[derive(Clone, Copy, PartialEq)]
pub struct Survey(u32);

impl Survey {
    pub const NO_RECORD: Self = Self(0);
    /// It has the size of a record that holds at any location.
    pub const FITS_A_RECORD: Self = Self(1);
    /// A record names its location.
    pub const AT_A_RECORD: Self = Self(2);
    /// It has passed a check, and is unchanged.
    pub const PASSED: Self = Self(3);

    #[inline(always)]
    pub fn of(file: Typed<File>, tag: u64) -> Self {
        Self(survey_file(file.untyped(), file.inode(), tag))
    }
}

verified_once! {
    fn survey_file(file: Untyped<File>, inode: Untyped<Inode>, tag: u64) -> u32 {
        if tag::matches(inode, tag) {
            return Survey::PASSED.0;
        }
        let profile = profile::current();
        // The mount and the profile have a say in the location.
        let unrecorded = tag::narrow(tag, file.public_mount().address(), profile.0.into());
        if tag::matches(inode, unrecorded) {
            return Survey::NO_RECORD.0;
        }
        let target = Target::of(file, profile);
        if check::has_personal_tag(&target, tag) != 0 {
            return Survey::PASSED.0;
        }
        let subject = target.describe(file);
        if policy::has_record(&subject.location) || policy::has_record(&subject.in_image) {
            return Survey::AT_A_RECORD.0;
        }
        if policy::has_record(&Location::sized(subject.size)) {
            return Survey::FITS_A_RECORD.0;
        }
        if target.outer == inode && unrecorded != tag::NONE {
            tag::store(target.outer, unrecorded);
        }
        Survey::NO_RECORD.0
    }
}

/// Leaves the file's digest in the cache, for a hook that cannot hash. It passes no verdict, so the
/// file is neither guarded nor measured.
#[inline(never)]
pub fn hash_ahead(file: Typed<File>) {
    let mut finding = Finding::of(file.untyped(), Hook::Mmap);
    let mut subject = finding.target.describe(file.untyped());
    match subject.trust {
        Trust::VOLATILE => return,
        // That hook takes the last digest here too, so one is enough.
        Trust::REHASHED => subject.trust = Trust::CACHED,
        _ => {}
    }
    if policy::screen(&subject).is_ok()
        && let Some(entry) = cache::find_or_insert(finding.target.inode)
    {
        let _ = digest::obtain::<HASHING>(file, &subject, entry.version().get(), &mut finding);
    }
}
