//! `memory = "no-new-code"`: only unmodified pages of files execute. Whether the file is enrolled
//! is for the other hooks to say.

use aya_ebpf::{macros::lsm, programs::LsmContext};
use binauth_common::{
    decision::Reason, event::Hook, profile::Features, program::Marks, self_test::Test,
};

use super::{MAP_ANONYMOUS, PROT_EXEC, PROT_WRITE, PTRACE_MODE_ATTACH};
use crate::{
    kernel::{self, Arguments, File, Qstr, Task, Vma, word_of},
    profile, program,
    report::{self, Verdict},
    self_test,
};

#[inline(always)]
fn refuse(hook: Hook, reason: Reason) -> Verdict {
    if self_test::is_running(Test::Memory) {
        return self_test::answer(reason as u64);
    }
    let profile = profile::current();
    if profile.has(Features::MEMORY) && !program::current().has_any(Marks::JIT) {
        report::refuse_act(hook, reason, profile)
    } else {
        Verdict::Allow
    }
}

#[lsm(hook = "mmap_file")]
fn memory_mmap(context: LsmContext) -> i32 {
    let (file, access) = (context.pointer::<File>(0).non_null(), context.number(2));
    let is_new_code = access & PROT_EXEC != 0
        && (access & PROT_WRITE != 0
            || context.number(3) & MAP_ANONYMOUS != 0
            || file.is_none_or(|file| file.is_plain_memory()));
    let reason = if is_new_code {
        Reason::AnonymousCode
    } else if access & PROT_EXEC != 0 && is_loading_onto_executable_stack() {
        Reason::ExecutableStack
    } else {
        return 0;
    };
    refuse(Hook::Mmap, reason).errno()
}

/// No hook sees the kernel make the stack, but it maps the program next, and the heap only after.
#[inline(always)]
fn is_loading_onto_executable_stack() -> bool {
    let task = kernel::current_task();
    task.memory().heap_end() == 0 && kernel::is_executable(task, task.memory().arguments())
}

#[lsm(hook = "file_mprotect")]
fn memory_mprotect(context: LsmContext) -> i32 {
    let (vma, access) = (context.pointer::<Vma>(0), context.number(2));
    // A private mapping has anonymous pages once it has been written.
    let is_new_code = access & PROT_EXEC != 0
        && (access & PROT_WRITE != 0
            || vma.anonymous_pages().non_null().is_some()
            || (vma.file().non_null()).is_none_or(|file| file.is_plain_memory()));
    if !is_new_code {
        return 0;
    }
    refuse(Hook::Mprotect, Reason::AnonymousCode).errno()
}

/// Under `READ_IMPLIES_EXEC` the heap grows executable, and this is the only hook on that way.
#[lsm(hook = "mmap_addr")]
fn memory_address(_context: LsmContext) -> i32 {
    const READ_IMPLIES_EXEC: u32 = 0x40_0000;
    if kernel::current_task().personality() & READ_IMPLIES_EXEC == 0 {
        return 0;
    }
    refuse(Hook::Mmap, Reason::AnonymousCode).errno()
}

/// `/proc/self/mem` writes through any protection, and a process needs no ptrace right on itself.
#[lsm(hook = "file_open")]
fn memory_open(context: LsmContext) -> i32 {
    let file = context.pointer::<File>(0);
    if !(file.is_for_writing() && file.is_on_proc())
        || file.dentry().untyped().name_start() != const { word_of(b"mem") }
    {
        return 0;
    }
    refuse(Hook::Open, Reason::CodeInjection).errno()
}

/// userfaultfd fills the pages of a private mapping of tmpfs, executable or not.
#[lsm(hook = "inode_init_security_anon")]
fn memory_userfaultfd(context: LsmContext) -> i32 {
    let name = context.pointer::<Qstr>(1).untyped().name();
    if name.word(0, 8) != const { word_of(b"[userfau") } {
        return 0;
    }
    refuse(Hook::Call, Reason::CodeInjection).errno()
}

/// No hook sees a tracer write, so it may not attach. The profile of the traced process counts.
#[lsm(hook = "ptrace_access_check")]
fn memory_ptrace(context: LsmContext) -> i32 {
    if context.number(1) & PTRACE_MODE_ATTACH == 0 {
        return 0;
    }
    let profile = profile::of(context.pointer::<Task>(0).untyped());
    if !profile.has(Features::MEMORY) {
        return 0;
    }
    report::refuse_act(Hook::Ptrace, Reason::CodeInjection, profile).errno()
}

/// Even a JIT compiler may not ask for a tracer, which would stay through the next exec.
#[lsm(hook = "ptrace_traceme")]
fn memory_traceme(_context: LsmContext) -> i32 {
    let profile = profile::current();
    if !profile.has(Features::MEMORY) {
        return 0;
    }
    report::refuse_act(Hook::Ptrace, Reason::CodeInjection, profile).errno()
}
