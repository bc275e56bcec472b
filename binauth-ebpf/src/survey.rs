//! Tells cheaply whether a file that is only being read has a record. Most have none, and a tag
//! remembers that.

use binauth_common::{event::Hook, location::Location, rules::Trust};

use crate::{
    case::Case,
    check::{self, HASHING},
    digest,
    kernel::{File, Inode, PublicMount, Typed, Untyped, verified_once},
    policy, profile, tag,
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
        Self(survey_file(
            file.untyped(),
            file.inode(),
            file.public_mount().untyped(),
            tag,
        ))
    }
}

verified_once! {
    fn survey_file(file: Untyped<File>, inode: Untyped<Inode>, mount: Untyped<PublicMount>, tag: u64) -> u32 {
        if tag::matches(inode, tag) {
            return Survey::PASSED.0;
        }
        let profile = profile::current();
        // The mount and the profile have a say in the location.
        let unrecorded = tag::narrow(tag, mount.address(), profile.0.into());
        if tag::matches(inode, unrecorded) {
            return Survey::NO_RECORD.0;
        }
        let survey = Case::open_in(file, Hook::Mmap, profile, |case| {
            if check::has_personal_tag(&case.finding.target, tag) != 0 {
                return Survey::PASSED;
            }
            case.describe(file);
            let Case { finding, subject, .. } = case;
            if policy::has_record(&subject.location) || policy::has_record(&subject.in_image) {
                return Survey::AT_A_RECORD;
            }
            if policy::has_record(&Location::sized(subject.size)) {
                return Survey::FITS_A_RECORD;
            }
            if finding.target.outer == inode && unrecorded != tag::NONE {
                tag::store(inode, unrecorded);
            }
            Survey::NO_RECORD
        });
        survey.unwrap_or(Survey::AT_A_RECORD).0
    }
}

/// Leaves the file's digest in the cache, for a hook that cannot hash. It passes no verdict, so the
/// file is neither guarded nor measured.
#[inline(never)]
pub fn hash_ahead(file: Typed<File>) {
    Case::open(file.untyped(), Hook::Mmap, |case| {
        case.describe(file.untyped());
        match case.subject.trust {
            Trust::VOLATILE => return,
            // That hook takes the last digest here too, so one is enough.
            Trust::REHASHED => case.subject.trust = Trust::CACHED,
            _ => {}
        }
        let _ = digest::obtain::<HASHING>(case, file);
    });
}
