//! Holds the privileges that an exec confers against the file's record.

use binauth_common::{
    Words,
    decision::{self, Reason},
    event::Hook,
    location::Location,
    rules::Privileges,
};

use crate::{
    cache,
    case::Case,
    check, digest,
    kernel::{self, Binprm, Cred, File, Inode, Typed},
    policy::{self, Attempt, Generation},
    report::{self, Verdict},
};

/// Whether the kernel has worked out the new credentials, which it does only for a real exec.
pub const WITH_CREDENTIALS: bool = true;
pub const FILE_ALONE: bool = false;

/// The file itself has just been through [`check::code`].
#[inline(always)]
pub fn check<const HAS_CREDENTIALS: bool>(program: Typed<Binprm>, file: Typed<File>) -> Verdict {
    if conferred::<HAS_CREDENTIALS>(program.cred(), file.typed_inode()).is_empty() {
        return Verdict::Allow;
    }
    policy::steadily(|attempt| check_closely::<HAS_CREDENTIALS>(program.cred(), file, attempt))
}

#[inline(never)]
fn check_closely<const HAS_CREDENTIALS: bool>(
    new: Typed<Cred>,
    file: Typed<File>,
    attempt: Attempt,
) -> Option<Verdict> {
    Case::open(file.untyped(), Hook::Exec, |case| {
        let result = judge::<HAS_CREDENTIALS>(new, file, case);
        if result != Reason::Enrolled && attempt.is_overtaken() {
            return None;
        }
        if result != Reason::Enrolled
            && check::is_in_workspace(&case.finding.target, Reason::NotEnrolled)
        {
            return Some(Verdict::Allow);
        }
        Some(report::conclude(&mut case.finding, result))
    })?
}

#[inline(always)]
fn conferred<const HAS_CREDENTIALS: bool>(new: Typed<Cred>, inode: Typed<Inode>) -> Privileges {
    let mut privileges = Privileges::of_file(inode.mode().into(), inode.owner(), inode.group(), 0);
    if !HAS_CREDENTIALS {
        return privileges;
    }
    // The owner can clear the bits after the kernel has acted on them.
    let old = || kernel::current_task().untyped().cred();
    if new.euid() != new.uid() && new.euid() != old().euid() {
        privileges.set_user = Some(new.euid());
    }
    if new.egid() != new.gid() && new.egid() != old().egid() {
        privileges.set_group = Some(new.egid());
    }
    // Root's capabilities, and those of a user namespace, do not come from the file.
    if new.uid() != 0 && new.euid() != 0 && new.untyped().user_namespace().level() == 0 {
        privileges.capabilities = new.untyped().permitted() & !new.untyped().ambient();
    }
    privileges
}

#[inline(always)]
fn judge<const HAS_CREDENTIALS: bool>(
    new: Typed<Cred>,
    file: Typed<File>,
    case: &mut Case,
) -> Reason {
    case.describe(file.untyped());
    // Nothing can write a file that is being executed, so its digest is still there, unless the
    // filesystem keeps none. A file that fails here was refused before, or let through by audit mode.
    let has_digest = cache::find(case.finding.target.inode).is_some_and(|entry| {
        entry.load_digest(entry.version().get(), &mut case.finding.digest)
            || digest::hash(case, file) & digest::GAVE_SHA256 != 0
    });
    let Case {
        finding, subject, ..
    } = case;
    let result = match policy::judge(subject, &finding.digest) {
        Ok(pass) if has_digest && !pass.has_rule() => Ok(()),
        Ok(pass) if has_digest => {
            judge_conferred::<HAS_CREDENTIALS>(new, file, &pass.location(subject), &finding.digest)
        }
        _ if policy::enforces(subject.profile) => Err(Reason::GainedPrivilege),
        _ => Ok(()),
    };
    result.err().unwrap_or(Reason::Enrolled)
}

#[inline(never)]
fn judge_conferred<const HAS_CREDENTIALS: bool>(
    new: Typed<Cred>,
    file: Typed<File>,
    location: &Location,
    digest: &Words,
) -> Result<(), Reason> {
    decision::judge_privileges(
        &Generation::current(),
        *location,
        digest,
        &conferred::<HAS_CREDENTIALS>(new, file.typed_inode()),
    )
}
