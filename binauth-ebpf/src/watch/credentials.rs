//! Finds tasks that became root other than by `setuid` or a set-user-ID program.
//!
//! A task is marked when it is seen not to be root. A mark can be lost, which misses a finding, but
//! it never fits another task or program, which would invent one.

use aya_ebpf::{
    macros::{fentry, lsm, map, raw_tracepoint},
    maps::Array,
    programs::{FEntryContext, LsmContext, RawTracePointContext},
};
use binauth_common::{mix, watch::Notice};

use crate::sys::{self, argument, offset, read};

const SLOT_BITS: u32 = 16;
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

#[map(name = "binauth_plain")]
static MARKS: Array<u64> = Array::with_max_entries(1 << SLOT_BITS, 0);

#[inline(always)]
fn slot(task: u64) -> u32 {
    (task.wrapping_mul(MULTIPLIER) >> (64 - SLOT_BITS)) as u32
}

/// The mark that the task has in its present program, or had this many programs ago.
#[inline(always)]
fn mark_of(task: u64, execs_ago: u64) -> u64 {
    let start: u64 = read(task + offset!(task_start)).unwrap_or(0);
    let execs: u64 = read(task + offset!(task_execs)).unwrap_or(0);
    let life = mix(mix(0, task, MULTIPLIER), start, MULTIPLIER);
    mix(life, execs.wrapping_sub(execs_ago), MULTIPLIER) | 1
}

#[inline(always)]
fn mark(task: u64) {
    sys::store(&MARKS, slot(task), mark_of(task, 0));
}

#[inline(always)]
fn is_root(cred: u64) -> bool {
    let is_zero = |offset| read::<u32>(cred + offset) == Some(0);
    is_zero(offset!(cred_uid)) || is_zero(offset!(cred_euid)) || is_zero(offset!(cred_suid))
}

/// By its own credentials, not those that it has borrowed for one operation.
#[inline(always)]
fn runs_as_root(task: u64) -> bool {
    read(task + offset!(task_cred)).is_some_and(is_root)
}

#[inline(always)]
fn is_impostor(task: u64, execs_ago: u64) -> bool {
    let held = sys::load(&MARKS, slot(task));
    held != 0 && runs_as_root(task) && held == mark_of(task, execs_ago)
}

#[inline(always)]
fn check(task: u64, execs_ago: u64) {
    if is_impostor(task, execs_ago) {
        sys::notify(Notice::BECAME_ROOT, task, task + offset!(task_name));
    }
}

/// Here, and not in the hook before it, because the call can no longer fail.
#[fentry(function = "commit_creds")]
fn watch_commit(context: FEntryContext) -> i32 {
    if !is_root(argument(&context, 0)) {
        mark(sys::current_task());
    }
    0
}

/// An impostor's child is one too.
#[raw_tracepoint(tracepoint = "task_newtask")]
fn watch_fork(context: RawTracePointContext) -> i32 {
    let child = argument(&context, 0);
    if !runs_as_root(child) || is_impostor(sys::current_task(), 0) {
        mark(child);
    }
    0
}

/// The kernel has found the caller entitled to the new IDs.
#[lsm(hook = "task_fix_setuid")]
fn watch_setuid(context: LsmContext) -> i32 {
    let task = sys::current_task();
    check(task, 0);
    if is_root(argument(&context, 0)) && sys::load(&MARKS, slot(task)) == mark_of(task, 0) {
        sys::store(&MARKS, slot(task), 0);
    }
    0
}

/// The task has counted the new program, and still has the credentials of the old.
#[lsm(hook = "bprm_committing_creds")]
fn watch_exec(_: LsmContext) -> i32 {
    check(sys::current_task(), 1);
    0
}
