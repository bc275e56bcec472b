//! A file's digest: from its entry, or hashed now and left there.

use binauth_common::{
    Words,
    decision::{Layer, Reason, Subject},
    event::Kind,
    rules::Trust,
};

use crate::{
    cache,
    kernel::{self, File, Typed, verified_once},
    report::{self, Finding},
    target::Target,
};

/// What the functions here answer besides the code of a [`Reason`].
const KNOWN: u32 = 0x100;
const TO_BE_HASHED: u32 = 0x101;
const HASHED: u32 = 0x102;

#[inline(always)]
pub fn is_kept(trust: Trust) -> bool {
    trust == Trust::CACHED || trust == Trust::SEALED
}

/// Puts the digest of `version` in the finding.
#[inline(always)]
pub fn obtain<const CAN_HASH: bool>(
    file: Typed<File>,
    subject: &Subject,
    version: u64,
    finding: &mut Finding,
) -> Result<(), Reason> {
    let Finding { target, digest, .. } = finding;
    let mut answer = look_up_digest(target, subject, digest, version, CAN_HASH.into());
    if CAN_HASH && answer == TO_BE_HASHED {
        let reads = kernel::current_task().reads();
        let is_sha256 = kernel::sha256(file, digest);
        let outcome =
            u32::from(is_sha256) | u32::from(kernel::current_task().reads() != reads) << 1;
        answer = accept_digest(target, subject, digest, version, outcome);
    }
    if answer == HASHED && subject.trust == Trust::CACHED {
        finding.kind = Some(Kind::Used);
    }
    if answer == KNOWN || answer == HASHED {
        return Ok(());
    }
    finding.digest = kernel::no_digest();
    Err(report::refusal(answer))
}

verified_once! {
    fn look_up_digest(target: &Target, subject: &Subject, digest: &mut Words, version: u64, can_hash: u32) -> u32 {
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
    /// Bit 0 of `outcome` says that IMA gave a SHA-256, and bit 1 that it read the file.
    fn accept_digest(target: &Target, subject: &Subject, digest: &mut Words, version: u64, outcome: u32) -> u32 {
        let Some(entry) = cache::find(target.inode).filter(|_| !target.has_split()) else {
            return Reason::Modified as u32;
        };
        let is_volatile = subject.trust == Trust::VOLATILE;
        let is_fresh = outcome & 2 != 0 || !target.outer.is_known_to_ima();
        // Under a measuring policy IMA answers from memory, and it misses some writes: truncation
        // by path, mapped writes on tmpfs, copy-up, and whatever happens on a server.
        let is_up_to_date = || {
            !is_volatile
                && target.layer != Layer::UPPER
                && entry.written().get() == 0
                && target.inode.only_root_writes()
                && !target.inode.superblock().is_tmpfs()
        };
        if outcome & 1 != 0 && (is_fresh || is_up_to_date()) {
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
