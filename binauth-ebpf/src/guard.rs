//! Writers and renames. The kernel protects a running program from writes but not a mapped
//! library, where a write would change the code of running processes.

use binauth_common::{
    cache::Entry,
    decision::{Reason, Rules},
    event::{Cause, Hook, Kind},
    location::Location,
    profile::Features,
};

use crate::{
    cache,
    case::Finding,
    kernel::{self, Dentry, File, Inode, Shared, Untyped, word_of},
    location,
    policy::{self, Generation},
    profile,
    report::{self, Verdict},
    tag,
    target::Target,
};

/// The caller already counts among the inode's writers.
#[inline(always)]
pub fn write(inode: Untyped<Inode>, dentry: Untyped<Dentry>, cause: Cause) -> Verdict {
    let Some(entry) = cache::find(inode) else {
        return Verdict::Allow;
    };
    let profile = profile::current();
    let mut finding = Finding::new(Target::plain(inode, dentry, profile), Hook::Write);
    // The guard is for the readers' sake, so a writer's audit mode does not lift it.
    let enforces = policy::host_enforces() || policy::enforces(profile);
    // A refused writer changes nothing, so retrying in a loop cannot starve readers.
    let mut in_use = is_in_use(inode, entry);
    if !(in_use && enforces) {
        let had_digest = entry.load_digest(entry.version().get(), &mut finding.digest);
        entry.written().set(1);
        entry.version().add(1);
        tag::clear(inode);
        if entry.is_image().get() != 0 {
            tag::clear_all();
        }
        // A reader that came since the first test may have seen the old tag.
        kernel::barrier();
        in_use = is_in_use(inode, entry);
        if !in_use {
            entry.guarded().set(0);
        }
        if had_digest {
            report::count_invalidation(cause);
            finding.kind = Some(Kind::Changed);
        }
    }
    if in_use {
        // The mode was read once: a deadline that passes now must not admit an unrecorded write.
        return report::refuse(&mut finding, Reason::InUse, enforces);
    }
    report::conclude(&mut finding, Reason::Enrolled)
}

/// Writing 0 to `kernel.ftrace_enabled` turns every hook off, and no hook sees the value.
#[inline(never)]
pub fn sysctl(file: Untyped<File>) -> Verdict {
    let dentry = file.dentry();
    if dentry.name_start() != const { word_of(b"ftrace_e") } || dentry.name().byte(8) != b'n' {
        return Verdict::Allow;
    }
    let target = Target::plain(file.inode(), dentry, profile::current());
    // The hooks are the whole host's, so a writer's audit mode does not count.
    let enforces = policy::host_enforces() || policy::enforces(target.profile);
    let finding = &mut Finding::new(target, Hook::Open);
    report::refuse(finding, Reason::KernelAccess, enforces)
}

#[inline(always)]
fn is_in_use(inode: Untyped<Inode>, entry: Shared<Entry>) -> bool {
    let daemon_readers = i32::from(kernel::now() < entry.lent_until().get());
    entry.guarded().get() != 0 && inode.readers() > daemon_readers
}

#[inline(always)]
pub fn truncate(dentry: Untyped<Dentry>, is_through_file: bool) -> Verdict {
    let inode = dentry.inode();
    // IMA does not notice a truncation by path, so an entry must remember it.
    if !is_through_file && inode.is_known_to_ima() && inode.only_root_writes() {
        cache::find_or_insert(inode);
    }
    if cache::may_have_entry(inode) {
        write(inode, dentry, Cause::Truncate)
    } else {
        Verdict::Allow
    }
}

/// The rename itself ends the authentication, by changing the tag. This only tells the daemon.
#[inline(always)]
pub fn rename(from: Untyped<Dentry>, to: Untyped<Dentry>) {
    let has_entry = |inode| cache::may_have_entry(inode) && cache::find(inode).is_some();
    let moved = from.inode();
    let was_cached = has_entry(moved) || has_entry(to.inode());
    if was_cached {
        report::count_invalidation(Cause::Rename);
    }
    if was_cached || needs_the_daemons_digest(to) {
        let mut finding = Finding::new(Target::plain(moved, to, profile::current()), Hook::Write);
        finding.kind = Some(Kind::Changed);
        report::conclude(&mut finding, Reason::Enrolled);
    }
}

/// Where no hook can hash what an interpreter opens, the daemon must hear of a new enrolled file.
#[inline(always)]
fn needs_the_daemons_digest(dentry: Untyped<Dentry>) -> bool {
    if kernel::has(Features::HASH_AT_OPEN) || !kernel::has(Features::SCRIPTS.union(Features::PINS))
    {
        return false;
    }
    let mut place = Location::NOWHERE;
    location::locate(dentry, dentry.superblock().device(), &mut place);
    Generation::current().place(place).is_some()
}
