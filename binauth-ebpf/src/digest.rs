//! A file's digest: from its entry, or hashed now and left there.

use binauth_common::{
    decision::{Layer, Reason},
    event::Kind,
    rules::{NO_DIGEST, Trust},
};

use crate::{
    cache,
    case::{Case, Finding},
    kernel::{self, File, Typed, verified_once},
    policy, report,
};

/// What the functions here answer besides the code of a [`Reason`].
const KNOWN: u32 = 0x100;
const TO_BE_HASHED: u32 = 0x101;
const HASHED: u32 = 0x102;

#[inline(always)]
pub fn is_kept(trust: Trust) -> bool {
    trust == Trust::CACHED || trust == Trust::SEALED
}

/// Puts the file's digest in the finding, and gives the version that it is of.
#[inline(always)]
pub fn obtain<const CAN_HASH: bool>(case: &mut Case, file: Typed<File>) -> Result<u64, Reason> {
    // Before any entry is made: otherwise a user could block writes to any file by mapping it.
    policy::screen(&case.subject)?;
    let entry = cache::find_or_insert(case.finding.target.inode).ok_or(Reason::CacheFull)?;
    let version = entry.version().get();
    let mut answer = look_up_digest(case, version, CAN_HASH.into());
    if CAN_HASH && answer == TO_BE_HASHED {
        let outcome = hash(case, file);
        answer = accept_digest(case, version, outcome);
    }
    let Case {
        finding, subject, ..
    } = case;
    if answer == HASHED && subject.trust == Trust::CACHED {
        finding.kind = Some(Kind::Used);
    }
    if answer == KNOWN || answer == HASHED {
        return Ok(version);
    }
    finding.digest = NO_DIGEST;
    Err(report::refusal(answer))
}

/// Asks IMA, and gives the bits below.
#[inline(always)]
pub fn hash(case: &mut Case, file: Typed<File>) -> u32 {
    kernel::preemptibly(case, move |case| {
        let reads = kernel::current_task().reads();
        let is_sha256 = kernel::sha256(file, &mut case.finding.digest);
        let has_read = kernel::current_task().reads() != reads;
        u32::from(is_sha256) * GAVE_SHA256 + u32::from(has_read) * READ_THE_FILE
    })
}

pub const GAVE_SHA256: u32 = 1;
const READ_THE_FILE: u32 = 2;

verified_once! {
    fn look_up_digest(case: &mut Case, version: u64, can_hash: u32) -> u32 {
        let Case { finding: Finding { target, digest, .. }, subject, .. } = case;
        let may_be_cached = is_kept(subject.trust) || can_hash == 0 && subject.trust != Trust::VOLATILE;
        if may_be_cached && cache::find(target.inode).is_some_and(|entry| entry.load_digest(version, digest)) {
            report::count(|counters| &mut counters.digest_hits);
            return KNOWN;
        }
        // The version was read first: a writer that we miss here will advance it before it writes.
        kernel::barrier();
        // A file that has grown since it was screened could take any time to hash.
        if target.inode.writers() > 0 || target.inode.size() != subject.size {
            Reason::OpenForWrite as u32
        } else if can_hash == 0 {
            Reason::DigestUnavailable as u32
        } else if target.has_split() {
            Reason::Modified as u32
        } else {
            report::count(|counters| &mut counters.misses);
            TO_BE_HASHED
        }
    }
}

verified_once! {
    fn accept_digest(case: &mut Case, version: u64, outcome: u32) -> u32 {
        let Case { finding: Finding { target, digest, .. }, subject, .. } = case;
        let Some(entry) = cache::find(target.inode).filter(|_| !target.has_split()) else {
            return Reason::Modified as u32;
        };
        let is_volatile = subject.trust == Trust::VOLATILE;
        let is_fresh = outcome & READ_THE_FILE != 0 || !target.outer.is_known_to_ima();
        // Under a measuring policy IMA answers from memory, and it misses some writes: truncation
        // by path, mapped writes on tmpfs, copy-up, and whatever happens on a server.
        let is_up_to_date = || {
            !is_volatile
                && target.layer != Layer::UPPER
                && entry.written().get() == 0
                && target.inode.only_root_writes()
                && !target.inode.superblock().is_tmpfs()
        };
        if outcome & GAVE_SHA256 != 0 && (is_fresh || is_up_to_date()) {
            if !is_volatile {
                entry.store_digest(version, digest);
            }
            HASHED
        } else if !is_volatile && entry.load_digest(version, digest) {
            // The daemon hashes what IMA cannot, and leaves the digest in the entry.
            KNOWN
        } else {
            Reason::DigestUnavailable as u32
        }
    }
}
