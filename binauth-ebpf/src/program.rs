//! The marks of the program that a process runs. They follow from its file, so nothing has to be
//! inherited or to survive a restart, and a new program starts with its own.

use binauth_common::{
    Words,
    decision::{Layer, Rules},
    event::Hook,
    location::Location,
    mix,
    profile::Profile,
    program::Marks,
    rules::{Grant, NO_DIGEST},
};

use crate::{
    cache,
    case::{Case, Finding},
    kernel::{self, File, Task, Typed, Untyped, verified_once},
    location,
    maps::{MARKED, RECENT},
    policy::Generation,
    profile, tag,
};

#[inline(always)]
pub fn current() -> Marks {
    let task = kernel::current_task();
    let key = kernel::instance(|instance| &instance.tag_key);
    let run = mix(mix(key, task.start(), key), task.execs(), key);
    let thread = u64::from(task.thread()) << 32 | u64::from(Generation::current().0);
    let name = mix(run, thread, key);
    remembered(task.thread(), name, || {
        to_marks(marks_of_caller(profile::current().0))
    })
}

/// The marks that are kept under this name, or else those that `find` gives, which are then kept.
#[inline(always)]
fn remembered(index: u32, name: u64, find: impl FnOnce() -> Marks) -> Marks {
    let Some(word) = kernel::element(&MARKED, index % RECENT) else {
        return Marks::NONE;
    };
    let known = word.get() ^ name << Marks::BITS;
    if name != tag::NONE && known >> Marks::BITS == 0 {
        return Marks(known as u8);
    }
    let marks = find();
    word.set(name << Marks::BITS | u64::from(marks.0));
    marks
}

#[inline(always)]
fn to_marks(bits: u32) -> Marks {
    Marks(bits as u8)
}

#[inline(always)]
pub fn of(task: Untyped<Task>, profile: Profile) -> Marks {
    of_file(task.memory().exe(), profile)
}

#[inline(always)]
pub fn of_file(file: Untyped<File>, profile: Profile) -> Marks {
    to_marks(marks_of_file(file, profile.0, tag::NONE))
}

/// Faster than [`of_file`], for a file that has been asked about before.
#[inline(always)]
pub fn of_argument(file: Typed<File>, profile: Profile) -> Marks {
    let tag = tag::compute(file);
    tag::marks(file.inode(), tag)
        .unwrap_or_else(|| to_marks(marks_of_file(file.untyped(), profile.0, tag)))
}

verified_once! {
    fn marks_of_caller(profile: u32) -> u32 {
        let memory = kernel::current_task().memory().non_null();
        let Some(file) = memory.and_then(|memory| memory.exe().non_null()) else { return 0 };
        of_argument(file, Profile(profile)).0.into()
    }
}

verified_once! {
    /// With the file's tag, the answer is kept for the next process that runs it.
    fn marks_of_file(file: Untyped<File>, profile: u32, tag: u64) -> u32 {
        Case::open_in(file, Hook::Exec, Profile(profile), |case| find(case, tag)).map_or(0, |marks| marks.0.into())
    }
}

#[inline(always)]
fn find(case: &mut Case, tag: u64) -> Marks {
    let Finding { target, digest, .. } = &mut case.finding;
    // Nothing can write a program that runs, so a cached digest is the one that was executed.
    let entry = cache::find(target.inode);
    let version = entry.map_or(0, |entry| entry.version().get());
    let has_digest = entry.is_some_and(|entry| entry.load_digest(version, digest));
    if !has_digest {
        *digest = NO_DIGEST;
    }
    let tag = if has_digest { tag } else { tag::NONE };
    // A tag holds no names, and another link of the file may get this dentry's address.
    let link = tag::narrow(
        tag,
        target.dentry.parent().inode().number(),
        target.dentry.name_start(),
    );
    let name = tag::narrow(link, version, target.profile.0.into());
    let marks = remembered((name >> 32) as u32, name, || {
        let location = &mut case.subject.location;
        location::locate(target.dentry, target.device(), location);
        let anywhere = marks_at(Location::ANYWHERE.0, Location::ANYWHERE.1, digest);
        to_marks(marks_at(location.0, location.1, digest) | anywhere)
    });
    // Beneath an overlay, a writer would not find the slot.
    if tag != tag::NONE && target.layer == Layer::NONE {
        tag::store_marks(target.inode, tag, marks);
        kernel::barrier();
        if cache::find(target.inode).is_none_or(|entry| entry.version().get() != version) {
            tag::clear(target.inode);
        }
    }
    marks
}

verified_once! {
    fn marks_at(first: u64, second: u64, digest: &Words) -> u32 {
        let has = |grant| Generation::current().has(Location(first, second), digest, grant);
        if !has(Grant::MARKED) {
            return 0;
        }
        let mut marks = 0;
        for bit in 0..Marks::BITS {
            marks |= u32::from(has(Grant::mark(bit))) << bit;
        }
        marks
    }
}
