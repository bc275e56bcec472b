//! Marks follow from the file that a process claims to run, so that claim must be true.

use aya_ebpf::{macros::lsm, programs::LsmContext};
use binauth_common::{
    decision::Reason,
    event::Hook,
    profile::Features,
    program::{Language, Marks},
};

use crate::{
    kernel::{self, Arguments, File},
    policy, profile, program,
    report::{self, Verdict},
};

#[inline(always)]
fn refuse(hook: Hook) -> Verdict {
    let profile = profile::current();
    let reason = if policy::is_sealed() {
        Reason::Sealed
    } else if profile.has(Features::BY_PROGRAM) {
        Reason::CodeInjection
    } else {
        return Verdict::Allow;
    };
    report::refuse_act(hook, reason, profile)
}

#[lsm(hook = "task_prctl")]
fn task_prctl(context: LsmContext) -> i32 {
    const SET_MM: u32 = 35;
    const EXE_FILE: u32 = 13;
    const MAP: u32 = 14;
    if context.number(0) as u32 != SET_MM || !matches!(context.number(1) as u32, EXE_FILE | MAP) {
        return 0;
    }
    refuse(Hook::Call).errno()
}

/// binfmt_misc's flags `T` and `L`, or a mount over the loader, have an exec start another file in
/// the program's name. That must neither gain the program's rights nor shed an interpreter's marks.
#[lsm(hook = "mmap_file")]
fn exec_mapping(context: LsmContext) -> i32 {
    const RIGHTS: Marks = Marks::JIT
        .union(Marks::BPF_LOADER)
        .union(Marks::DAEMON)
        .union(Marks::CLI);
    let task = kernel::current_task();
    let Some(file) = context.pointer::<File>(0).non_null() else {
        return 0;
    };
    if !task.takes_as_loader(file) {
        return 0;
    }
    let profile = profile::current();
    let is_disguise = match program::of_argument(file, profile).language() {
        Some(language) => language != Language::Loader,
        None => program::of(task.untyped(), profile).has_any(RIGHTS),
    };
    // A refusal here kills the process, and the kernel panics without process 1.
    if !is_disguise || task.untyped().pid() == 1 {
        return 0;
    }
    refuse(Hook::Exec).errno()
}
