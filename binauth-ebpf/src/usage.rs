//! Reports what is allowed: each file's first use of the day and, where a profile asks for that,
//! every start of a program.

use aya_ebpf::bindings::BPF_RB_AVAIL_DATA;
use binauth_common::{
    decision::{Layer, Reason},
    event::{Hook, Kind},
    mix,
    profile::Features,
    rules::NO_DIGEST,
    state::word,
};

use crate::{
    cache,
    case::{Case, Finding},
    event::send,
    kernel::{self, Dentry, File, Shared, Typed, Untyped, verified_once},
    maps::{RING_BYTES, RUNS, SEEN, SEEN_BITS},
    policy, profile,
    report::{self, Verdict},
};

/// In place of a cgroup, for a use that counts whoever makes it.
const ANY_CGROUP: u64 = 0;

/// For a file that has just passed a whole check. Cached verdicts expire every few minutes, so each
/// file in use comes here every day.
#[inline(always)]
pub fn note_file(finding: &Finding) {
    let target = &finding.target;
    let is_of_an_image = target.layer != Layer::NONE && target.profile.has(Features::CONTAINERS);
    if !is_of_an_image {
        let number = target.dentry.inode().number();
        if is_unseen(target.dentry, number, ANY_CGROUP) != 0
            && send(finding, Kind::Seen, Reason::Enrolled)
        {
            mark_seen(target.dentry, number, ANY_CGROUP);
        }
    }
}

/// For every program that is let through, cached or not, since `binauth learn` asks who ran it.
#[inline(always)]
pub fn note_start(file: Typed<File>, verdict: Verdict) {
    let is_logged = kernel::has(Features::RUNS)
        && verdict == Verdict::Allow
        && profile::current().has(Features::RUNS);
    if is_logged
        || is_unseen(
            file.dentry().untyped(),
            file.typed_inode().number(),
            kernel::cgroup_id(),
        ) != 0
    {
        report_start(file.untyped(), is_logged);
    }
}

#[inline(never)]
fn report_start(file: Untyped<File>, is_logged: bool) {
    Case::open(file, Hook::Exec, |Case { finding, .. }| {
        // Nothing can write a file that is being executed, so this is the digest that was judged.
        let has_digest = cache::find(finding.target.inode)
            .is_some_and(|entry| entry.load_digest(entry.version().get(), &mut finding.digest));
        if !has_digest {
            finding.digest = NO_DIGEST;
        }
        let kind = if is_logged { Kind::Started } else { Kind::Seen };
        if send(finding, kind, Reason::Enrolled) {
            mark_seen(file.dentry(), file.inode().number(), kernel::cgroup_id());
        } else if is_logged {
            report::count(|counters| &mut counters.unlogged_runs);
        }
    });
}

/// The word of `SEEN` for this use today, and what it holds once that has been reported. `number`
/// is that of the dentry's inode.
#[inline(always)]
fn seen_word(dentry: Untyped<Dentry>, number: u64, cgroup: u64) -> Option<(Shared<u64>, u64)> {
    let key = kernel::instance(|instance| &instance.tag_key);
    let when = mix(mix(key, policy::state(word::DAY), key), cgroup, key);
    let name = mix(mix(when, dentry.address(), key), number, key);
    Some((
        kernel::element(&SEEN, (name >> (64 - SEEN_BITS)) as u32)?,
        name,
    ))
}

verified_once! {
    /// These reports can wait, and so leave half the buffer to the logged starts.
    fn is_unseen(dentry: Untyped<Dentry>, number: u64, cgroup: u64) -> u32 {
        (seen_word(dentry, number, cgroup).is_some_and(|(word, name)| word.get() != name)
            && RUNS.query(BPF_RB_AVAIL_DATA.into()) < RING_BYTES / 2)
            .into()
    }
}

verified_once! {
    fn mark_seen(dentry: Untyped<Dentry>, number: u64, cgroup: u64) -> u32 {
        // Reading first keeps the word's cache line shared between CPUs.
        if let Some((word, name)) = seen_word(dentry, number, cgroup) && word.get() != name {
            word.set(name);
        }
        0
    }
}
