//! Which processes act for an installer. `binauth install` adopts its orphaned descendants, so the
//! line of parents tells, and no process carries a label.

use binauth_common::{
    install::{Installer, MAX_ANCESTORS, UPDATERS, word},
    profile::Features,
};

use crate::{
    kernel::{self, Shared, Task, Untyped, verified_once},
    maps::{INSTALLERS, INSTALLS, STARTED},
    profile,
};

/// Not the key of any installer.
pub(super) const NOBODY: u32 = 0;

#[inline(always)]
pub(super) fn get(index: u32) -> u64 {
    kernel::element(&INSTALLS, index).map_or(0, |word| word.get())
}

#[inline(always)]
pub(super) fn set_to_now(index: u32) {
    if let Some(word) = kernel::element(&INSTALLS, index) {
        word.set(kernel::now());
    }
}

#[inline(always)]
pub fn is_any_at_work() -> bool {
    get(word::COUNT) != 0
}

/// When the installer began, if it is at work.
#[inline(always)]
pub(super) fn since(installer: u32) -> Option<u64> {
    kernel::value(&INSTALLERS, &installer).map(|it| it.field(|it| &mut it.since).get())
}

#[inline(always)]
fn called_systemd(installer: u32) -> Option<Shared<u64>> {
    let found: Shared<Installer> = kernel::value(&INSTALLERS, &installer)?;
    Some(found.field(|it| &mut it.called_systemd))
}

/// The innermost installer that the caller acts for, or [`NOBODY`].
#[inline(always)]
pub(super) fn current() -> u32 {
    let has_updaters = kernel::has(Features::INSTALLS) && since(UPDATERS).is_some();
    // The updaters are at work all day, and must not cost every writer a search.
    let command = if get(word::COUNT) > has_updaters.into() {
        find_ancestor(NOBODY)
    } else {
        NOBODY
    };
    if command == NOBODY && has_updaters && profile::current().has(Features::INSTALLS) {
        UPDATERS
    } else {
        command
    }
}

#[inline(always)]
pub(super) fn descends_from(installer: u32) -> bool {
    find_ancestor(installer) != NOBODY
}

#[repr(C)]
struct Search {
    task: Untyped<Task>,
    /// [`NOBODY`] stands for any installer.
    wanted: u32,
    found: u32,
}

verified_once! {
    fn find_ancestor(wanted: u32) -> u32 {
        let mut search = Search { task: kernel::current_task().untyped(), wanted, found: NOBODY };
        kernel::repeat(MAX_ANCESTORS, &mut search, |search, _| try_parent(search));
        search.found
    }
}

verified_once! {
    fn try_parent(search: &mut Search) -> u32 {
        search.task = search.task.parent();
        let pid = search.task.pid();
        if pid <= 1 {
            return kernel::STOP;
        }
        let is_wanted = search.wanted == NOBODY || search.wanted == pid;
        if is_wanted && since(pid).is_some_and(|since| search.task.boot_start() <= since) {
            search.found = pid;
            return kernel::STOP;
        }
        kernel::CONTINUE
    }
}

/// systemd does not say on whose behalf it starts a service. So each one counts that it has started,
/// restarted or reloaded since the installer first called it.
#[inline(always)]
pub(super) fn is_started_by(installer: u32) -> bool {
    let called = called_systemd(installer).map_or(0, |time| time.get());
    called != 0
        && kernel::recent(&STARTED, &kernel::cgroup_id()).is_some_and(|time| time.get() >= called)
}

#[inline(always)]
pub fn note_call_to_systemd() {
    if let Some(time) = called_systemd(current()).filter(|time| time.get() == 0) {
        time.set(kernel::now());
    }
}

/// For each exec.
#[inline(always)]
pub fn note_start() {
    if is_any_at_work() {
        note_start_by_systemd(kernel::current_task().untyped());
    }
}

verified_once! {
    fn note_start_by_systemd(task: Untyped<Task>) -> u32 {
        // An orphan has process 1 for its parent too, but was forked by a program with more execs behind it.
        if task.parent().pid() == 1 && task.parent_execs() == task.parent().execs() {
            let _ = STARTED.insert(kernel::cgroup_id(), kernel::now(), 0);
        }
        0
    }
}
