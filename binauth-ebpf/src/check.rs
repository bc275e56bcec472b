//! May this file run?

use binauth_common::{
    Words,
    cache::Entry,
    decision::{self, Reason, Subject},
    event::{Hook, Kind},
    location::Location,
    rules::{Privileges, Trust},
};

use crate::{
    cache,
    kernel::{self, Binprm, Cred, Dentry, File, Inode, Shared, Typed, Untyped, verified_once},
    location,
    policy::{self, Generation},
    report::{self, Finding, Verdict},
    tag,
};

/// Whether the hook may sleep, and so hash.
#[derive(Clone, Copy, PartialEq)]
pub enum Hashing {
    Allowed,
    Impossible,
}

#[inline(always)]
pub fn code(file: Typed<File>, hook: Hook, hashing: Hashing) -> Verdict {
    let inode = file.inode();
    // Both are read before the walk, so a change during it leaves a tag that never matches.
    let generation = Generation::current();
    let tag = tag::compute(inode, file.dentry(), generation.0);
    if tag::matches(inode, tag) {
        report::count(|counters| &mut counters.tag_hits[hook as usize]);
        return Verdict::Allow;
    }
    if hook != Hook::Exec && inode.is_plain_memory() {
        return Verdict::Allow;
    }
    let mut finding = Finding::new(inode, file.dentry().untyped(), hook);
    let result = match hashing {
        Hashing::Allowed => authenticate::<true>(file, generation, tag, &mut finding),
        Hashing::Impossible => authenticate::<false>(file, generation, tag, &mut finding),
    };
    if result == Reason::Enrolled {
        report::count(|counters| &mut counters.walked[hook as usize]);
    }
    report::conclude(&mut finding, result)
}

/// The facts that the decision needs, without reading the file.
#[inline(always)]
pub fn describe(file: Typed<File>) -> Subject {
    let mut subject = Subject {
        location: Location::NOWHERE,
        size: 0,
        trust: Trust::NONE,
        links: 0,
    };
    describe_file(file.inode(), file.dentry().untyped(), &mut subject);
    subject
}

verified_once! {
    fn describe_file(inode: Untyped<Inode>, dentry: Untyped<Dentry>, subject: &mut Subject) -> u32 {
        (subject.size, subject.links) = (inode.size(), inode.links());
        // A memfd has no way to its filesystem's root, so it stays nowhere.
        location::locate(dentry, inode.superblock(), &mut subject.location);
        subject.trust = policy::trust(inode);
        0
    }
}

#[inline(never)]
fn authenticate<const CAN_HASH: bool>(
    file: Typed<File>,
    generation: Generation,
    tag: u64,
    finding: &mut Finding,
) -> Reason {
    let inode = finding.inode;
    let subject = describe(file);
    // Before any entry is made: otherwise a user could block writes to any file by mapping it.
    if let Err(reason) = generation.screen(&subject) {
        return reason;
    }
    let Some(entry) = cache::find_or_insert(inode) else {
        return Reason::CacheFull;
    };
    let version = entry.version().get();
    if let Err(reason) = obtain_digest::<CAN_HASH>(file, &subject, entry, version, finding) {
        finding.digest = [0; 4];
        return reason;
    }
    if let Err(reason) = generation.judge(&subject, &finding.digest) {
        return reason;
    }
    // From here on writers yield to us. One that came earlier has advanced the version.
    entry.guarded().set(1);
    kernel::barrier();
    if entry.version().get() != version {
        return Reason::OpenForWrite;
    }
    if keeps_digests(subject.trust) {
        tag::store(inode, tag);
        // Audit mode lets writers in regardless.
        kernel::barrier();
        if entry.version().get() != version {
            tag::clear(inode);
        }
    }
    Reason::Enrolled
}

#[inline(always)]
fn keeps_digests(trust: Trust) -> bool {
    trust == Trust::CACHED || trust == Trust::SEALED
}

#[inline(always)]
fn obtain_digest<const CAN_HASH: bool>(
    file: Typed<File>,
    subject: &Subject,
    entry: Shared<Entry>,
    version: u64,
    finding: &mut Finding,
) -> Result<(), Reason> {
    let (inode, trust) = (finding.inode, subject.trust);
    let load_cached =
        |digest: &mut Words| trust != Trust::VOLATILE && entry.load_digest(version, digest);
    if (keeps_digests(trust) || !CAN_HASH) && load_cached(&mut finding.digest) {
        report::count(|counters| &mut counters.digest_hits);
        return Ok(());
    }
    // The version was read first: a writer that we miss here will advance it before it writes.
    kernel::barrier();
    // A file that has grown since it was screened could take any time to hash.
    if inode.writers() > 0 || inode.size() != subject.size {
        return Err(Reason::OpenForWrite);
    }
    if !CAN_HASH {
        return Err(Reason::DigestUnavailable);
    }
    report::count(|counters| &mut counters.misses);
    let task = kernel::current_task().untyped();
    let reads = task.reads();
    let is_sha256 = kernel::sha256(file, &mut finding.digest);
    let is_fresh = task.reads() != reads || !inode.is_known_to_ima();
    if !(is_sha256 && (is_fresh || ima_is_up_to_date(inode, trust, entry))) {
        // The daemon hashes what IMA cannot, and leaves the digest in the entry.
        return if load_cached(&mut finding.digest) {
            Ok(())
        } else {
            Err(Reason::DigestUnavailable)
        };
    }
    if trust != Trust::VOLATILE {
        entry.store_digest(version, &finding.digest);
    }
    if trust == Trust::CACHED {
        finding.kind = Some(Kind::Used);
    }
    Ok(())
}

/// Under a measuring policy IMA answers from memory, and it misses some writes: truncation by path,
/// mapped writes on tmpfs, and whatever happens on a server.
#[inline(always)]
fn ima_is_up_to_date(inode: Untyped<Inode>, trust: Trust, entry: Shared<Entry>) -> bool {
    trust != Trust::VOLATILE
        && entry.written().get() == 0
        && inode.only_root_writes()
        && !inode.superblock().is_tmpfs()
}

/// Holds the privileges that this exec confers against the file's record. The file itself has just
/// been through [`code`].
#[inline(always)]
pub fn privileges(program: Typed<Binprm>, file: Typed<File>) -> Verdict {
    let privileges = conferred(program.cred(), file.typed_inode());
    if privileges.is_empty() {
        return Verdict::Allow;
    }
    let mut finding = Finding::new(file.inode(), file.dentry().untyped(), Hook::Exec);
    let result = judge_privileges(file, &privileges, &mut finding);
    report::conclude(&mut finding, result)
}

#[inline(always)]
fn conferred(new: Typed<Cred>, inode: Typed<Inode>) -> Privileges {
    let mut privileges = Privileges::of_file(inode.mode().into(), inode.owner(), inode.group(), 0);
    // The owner can clear the bits after the kernel has acted on them.
    let old = kernel::current_task().cred();
    if new.euid() != old.euid() && new.euid() != new.uid() {
        privileges.set_user = Some(new.euid());
    }
    if new.egid() != old.egid() && new.egid() != new.gid() {
        privileges.set_group = Some(new.egid());
    }
    // Root's capabilities, and those of a user namespace, do not come from the file.
    if new.uid() != 0 && new.euid() != 0 && new.user_namespace().untyped().level() == 0 {
        privileges.capabilities = new.untyped().permitted() & !new.untyped().ambient();
    }
    privileges
}

#[inline(never)]
fn judge_privileges(file: Typed<File>, privileges: &Privileges, finding: &mut Finding) -> Reason {
    let generation = Generation::current();
    let subject = describe(file);
    // Nothing can write a file that is being executed, so its digest is still there, unless the
    // filesystem keeps none. A file that fails here was refused before, or let through by audit mode.
    let has_digest = cache::find(finding.inode).is_some_and(|entry| {
        entry.load_digest(entry.version().get(), &mut finding.digest)
            || kernel::sha256(file, &mut finding.digest)
    });
    let location = generation.judge(&subject, &finding.digest);
    let result = match location {
        Ok(location) if has_digest => {
            decision::judge_privileges(&generation, location, &finding.digest, privileges)
        }
        _ if policy::enforces() => Err(Reason::GainedPrivilege),
        _ => Ok(()),
    };
    result.err().unwrap_or(Reason::Enrolled)
}
