//! `kernel = "enrolled"`, `bpf = "listed"`, `raw_memory = "closed"` and `on_change = "lock"`.

use aya_ebpf::{macros::lsm, programs::LsmContext};
use binauth_common::{
    Words,
    decision::Reason,
    event::Hook,
    location::Location,
    profile::Features,
    program::Marks,
    rules::{NO_DIGEST, Trust},
    self_test::Test,
};

use crate::{
    buffer,
    case::Case,
    check::{self, HASHING},
    kernel::{self, Arguments, BpfAttributes, File, Untyped, constant, verified_once},
    maps::LOCKED,
    policy, profile, program,
    report::{self, Verdict},
    self_test, usage,
};

#[inline(always)]
fn is_locked() -> bool {
    kernel::has(Features::LOCK) && kernel::element(&LOCKED, 0).is_some_and(|word| word.get() != 0)
}

#[inline(always)]
fn lock_refuses(hook: Hook) -> bool {
    is_locked() && refuse_for_lock(hook as u32) != 0
}

verified_once! {
    /// In every profile. Inlined, it would take stack that the check of a file needs.
    fn refuse_for_lock(hook: u32) -> u32 {
        let hook = Hook::from_code(hook as u8).unwrap_or(Hook::Call);
        report::refuse_act(hook, Reason::KernelModified, profile::current()).refuses().into()
    }
}

/// `finit_module` and `kexec_file_load`. The kernel keeps writers out until it has read the file.
#[lsm(hook = "kernel_read_file", sleepable)]
fn kernel_read_file(context: LsmContext) -> i32 {
    let purpose = context.number(1) as u32;
    let is_module =
        purpose == constant!(reading_module) || purpose == constant!(reading_compressed_module);
    if is_module && self_test::is_running(Test::ModuleFile) {
        return self_test::answer(context.pointer::<File>(0).inode().size()).errno();
    }
    let is_kexec =
        purpose == constant!(reading_kexec_image) || purpose == constant!(reading_kexec_initramfs);
    if !(is_module || is_kexec) {
        return 0;
    }
    let hook = if is_module { Hook::Module } else { Hook::Kexec };
    if lock_refuses(hook) {
        return Verdict::Deny.errno();
    }
    let (file, is_read_whole) = (context.pointer::<File>(0), context.number(2) as u8 != 0);
    if !profile::current().has(Features::KERNEL)
        || is_read_whole && is_kernel_in_memory(file.untyped(), purpose)
    {
        return 0;
    }
    check::code::<HASHING>(file, hook).errno()
}

/// kexec-tools hands over a copy in a memfd. That can be written at any time, so what counts is
/// what the kernel has read of it.
#[inline(always)]
fn is_kernel_in_memory(file: Untyped<File>, purpose: u32) -> bool {
    purpose == constant!(reading_kexec_image) && file.is_memfd()
}

#[lsm(hook = "kernel_post_read_file")]
fn kernel_post_read_file(context: LsmContext) -> i32 {
    let file = context.pointer::<File>(0).untyped();
    if !is_kernel_in_memory(file, context.number(3) as u32) {
        return 0;
    }
    let buffer = context.pointer::<u8>(1).untyped();
    check_buffer(file, Hook::Kexec, buffer, context.number(2))
}

/// `kexec_load` takes an image that its caller has taken apart, so there is nothing to compare.
#[lsm(hook = "kernel_load_data")]
fn kernel_load_data(context: LsmContext) -> i32 {
    if context.number(0) as u32 != constant!(loading_kexec_image) {
        return 0;
    }
    if lock_refuses(Hook::Kexec) {
        return Verdict::Deny.errno();
    }
    let profile = profile::current();
    if !profile.has(Features::KERNEL) {
        return 0;
    }
    report::refuse_act(Hook::Kexec, Reason::KernelAccess, profile).errno()
}

/// `init_module`, which kmod calls after decompressing a module by itself. The buffer is the
/// kernel's own copy.
#[lsm(hook = "kernel_post_load_data")]
fn kernel_post_load_data(context: LsmContext) -> i32 {
    if context.number(2) as u32 != constant!(loading_module) {
        return 0;
    }
    if self_test::is_running(Test::ModuleBuffer) {
        return self_test::answer(context.number(1)).errno();
    }
    if lock_refuses(Hook::Module) {
        return Verdict::Deny.errno();
    }
    let buffer = context.pointer::<u8>(0).untyped();
    check_buffer(file_being_loaded(), Hook::Module, buffer, context.number(1))
}

/// `file` is what an event names.
#[inline(always)]
fn check_buffer(file: Untyped<File>, hook: Hook, buffer: Untyped<u8>, size: u64) -> i32 {
    if !profile::current().has(Features::KERNEL) {
        return 0;
    }
    // First, as it takes too long to keep other tasks off the CPU.
    let mut digest = NO_DIGEST;
    buffer::sha256_of_buffer(buffer, size, &mut digest);
    judge_buffer(file, hook, &digest).errno()
}

#[inline(never)]
fn judge_buffer(file: Untyped<File>, hook: Hook, digest: &Words) -> Verdict {
    let verdict = Case::open_plain(
        file,
        hook,
        profile::current(),
        |Case {
             finding, subject, ..
         }| {
            finding.digest = *digest;
            subject.location = if hook == Hook::Kexec {
                Location::KERNEL
            } else {
                Location::MODULE
            };
            (subject.trust, subject.profile) = (Trust::CACHED, finding.target.profile);
            let result = policy::judge(subject, &finding.digest)
                .err()
                .unwrap_or(Reason::Enrolled);
            if result == Reason::Enrolled {
                report::count(|counters| &mut counters.walked[hook as usize]);
                report::measure(finding);
                usage::note_file(finding);
            }
            // An event's digest is that of the file it names.
            finding.digest = NO_DIGEST;
            report::conclude(finding, result)
        },
    );
    verdict.unwrap_or(Verdict::Deny)
}

/// For the event only: the module's file is the last that kmod opened. Failing that, the caller's
/// program.
#[inline(always)]
fn file_being_loaded() -> Untyped<File> {
    let task = kernel::current_task().untyped();
    let latest = task.files().next_descriptor().wrapping_sub(1);
    let file = task.files().table().files().at_index(latest);
    if file.inode().is_regular() {
        file
    } else {
        task.memory().exe()
    }
}

/// Refuses the kinds of program that run inside kernel functions or can read any kernel memory.
#[lsm(hook = "bpf")]
fn bpf(context: LsmContext) -> i32 {
    const PROG_LOAD: u32 = 5;
    /// kprobe, tracepoint, perf event, the two raw tracepoints, tracing, struct_ops, extension, LSM
    /// and system call.
    const POWERFUL: u64 = 1 << 2
        | 1 << 5
        | 1 << 7
        | 1 << 17
        | 1 << 24
        | 1 << 26
        | 1 << 27
        | 1 << 28
        | 1 << 29
        | 1 << 31;
    if context.number(0) as u32 != PROG_LOAD {
        return 0;
    }
    let kind = context.pointer::<BpfAttributes>(1).untyped().program_kind();
    if self_test::is_running(Test::BpfLoad) {
        return self_test::answer(kind.into()).errno();
    }
    if POWERFUL.wrapping_shr(kind) & 1 == 0 {
        return 0;
    }
    let marks = program::current();
    if !marks.has_any(Marks::DAEMON) && lock_refuses(Hook::Bpf) {
        return Verdict::Deny.errno();
    }
    if marks.has_any(Marks::BPF_LOADER.union(Marks::DAEMON)) {
        return 0;
    }
    refuse_access(Hook::Bpf, true, Features::BPF).errno()
}

/// The kernel asks this before each act that lockdown would forbid.
#[lsm(hook = "locked_down")]
fn locked_down(context: LsmContext) -> i32 {
    let act = context.number(0) as u32;
    if self_test::is_running(Test::Lockdown) {
        return self_test::answer(act.into()).errno();
    }
    let is_raw = act == constant!(lockdown_memory)
        || act == constant!(lockdown_ports)
        || act == constant!(lockdown_registers);
    let shows_the_key = act == constant!(lockdown_core)
        || act == constant!(lockdown_kprobes)
        || act == constant!(lockdown_perf);
    if !(is_raw || shows_the_key) {
        return 0;
    }
    refuse_access(Hook::Call, is_raw, Features::RAW_MEMORY).errno()
}

/// The seal closes these ways in every profile.
#[inline(always)]
fn refuse_access(hook: Hook, is_covered: bool, setting: Features) -> Verdict {
    let profile = profile::current();
    if policy::is_sealed() && report::refuse_act(hook, Reason::Sealed, profile).refuses() {
        Verdict::Deny
    } else if is_covered && profile.has(setting) {
        report::refuse_act(hook, Reason::KernelAccess, profile)
    } else {
        Verdict::Allow
    }
}
