//! `sealed = true`: only the daemon may touch what keeps the hooks attached and the policy true.

use aya_ebpf::{macros::lsm, programs::LsmContext};
use binauth_common::{decision::Reason, event::Hook, program::Marks, self_test::Test, state::word};

use super::PTRACE_MODE_ATTACH;
use crate::{
    case::Finding,
    kernel::{
        self, Arguments, Binprm, BpfMap, Dentry, File, Mount, Path, PublicMount, Task, Untyped,
        verified_once, word_of,
    },
    policy::{is_sealed, state},
    profile, program,
    report::{self, Verdict},
    self_test,
    target::Target,
};

/// The store's deepest files are this far below it.
const MAX_DEPTH: usize = 4;

verified_once! {
    /// Says whether the act fails. The event names `dentry`, or else the caller's program.
    fn refuse_unless_daemon(hook: u32, dentry: Untyped<Dentry>) -> u32 {
        if self_test::is_running(Test::Seal) {
            return self_test::answer(hook.into()).refuses().into();
        }
        if !is_sealed() || program::current().has_any(Marks::DAEMON) {
            return 0;
        }
        refuse(Hook::from_code(hook as u8).unwrap_or(Hook::Call), dentry).refuses().into()
    }
}

/// Inlined, it would take stack that the search for marks needs.
#[inline(never)]
fn refuse(hook: Hook, dentry: Untyped<Dentry>) -> Verdict {
    let own = kernel::current_task().untyped().memory().exe().dentry();
    let dentry = if dentry.address() == 0 { own } else { dentry };
    let target = Target::plain(dentry.inode(), dentry, profile::current());
    report::conclude(&mut Finding::new(target, hook), Reason::Sealed)
}

#[inline(always)]
fn refuse_if(is_threat: bool, hook: Hook, dentry: Untyped<Dentry>) -> i32 {
    if is_threat && refuse_unless_daemon(hook as u32, dentry) != 0 {
        Verdict::Deny.errno()
    } else {
        Verdict::Allow.errno()
    }
}

verified_once! {
    fn is_protected(dentry: Untyped<Dentry>) -> u32 {
        let mut ancestor = dentry;
        for _ in 0..MAX_DEPTH {
            if is_listed(ancestor.inode().identity()) != 0 {
                return 1;
            }
            ancestor = ancestor.parent();
        }
        // Removing a mount point from another namespace takes its mounts along.
        (dentry.name_start() == const { word_of(b"sys") }
            && dentry.parent().inode().identity() == state(word::ROOT))
        .into()
    }
}

verified_once! {
    fn is_listed(identity: u64) -> u32 {
        word::PROTECTED.into_iter().any(|index| state(index) == identity).into()
    }
}

#[inline(always)]
fn protect(context: &LsmContext, argument: usize) -> i32 {
    let dentry = context.pointer::<Dentry>(argument).untyped();
    refuse_if(is_protected(dentry) != 0, Hook::Write, dentry)
}

#[lsm(hook = "file_open")]
fn seal_open(context: LsmContext) -> i32 {
    let file = context.pointer::<File>(0);
    let dentry = file.dentry().untyped();
    // All that is protected is root's alone, and cannot be made otherwise.
    let is_threat = file.typed_inode().is_private_file() && is_protected(dentry) != 0
        || file.is_for_writing() && defines_probes(file.untyped()) != 0;
    refuse_if(is_threat, Hook::Open, dentry)
}

verified_once! {
    /// A uprobe can read the daemon's memory.
    fn defines_probes(file: Untyped<File>) -> u32 {
        let start = file.dentry().name_start();
        let is_probe = start == const { word_of(b"uprobe_e") } || start == const { word_of(b"dynamic_") };
        (is_probe && file.inode().superblock().is_tracefs()).into()
    }
}

#[lsm(hook = "inode_unlink")]
fn seal_unlink(context: LsmContext) -> i32 {
    protect(&context, 1)
}

#[lsm(hook = "inode_rmdir")]
fn seal_rmdir(context: LsmContext) -> i32 {
    protect(&context, 1)
}

/// Names among the pins tell the next daemon what to inherit.
#[lsm(hook = "inode_mkdir")]
fn seal_mkdir(context: LsmContext) -> i32 {
    protect(&context, 1)
}

#[lsm(hook = "inode_link")]
fn seal_link(context: LsmContext) -> i32 {
    protect(&context, 0)
}

#[lsm(hook = "inode_rename")]
fn seal_rename(context: LsmContext) -> i32 {
    let from = context.pointer::<Dentry>(1).untyped();
    let to = context.pointer::<Dentry>(3).untyped();
    refuse_if(
        is_protected(from) | is_protected(to) != 0,
        Hook::Write,
        from,
    )
}

#[lsm(hook = "inode_setattr")]
fn seal_setattr(context: LsmContext) -> i32 {
    protect(&context, 0)
}

#[lsm(hook = "inode_setattr")]
fn seal_setattr_idmap(context: LsmContext) -> i32 {
    protect(&context, 1)
}

/// Any descriptor is too much: a program can write through one that is only for reading. Maps are
/// known by name, so that those of the next daemon are covered from the start.
#[lsm(hook = "bpf_map")]
fn seal_map(context: LsmContext) -> i32 {
    let name = context.pointer::<BpfMap>(0).untyped().name();
    let is_ours = name.word(0, 8) == const { word_of(b"binauth_") };
    refuse_if(is_ours, Hook::Bpf, Untyped::NULL)
}

#[lsm(hook = "ptrace_access_check")]
fn seal_ptrace(context: LsmContext) -> i32 {
    let task = context.pointer::<Task>(0).untyped();
    let is_threat = context.number(1) & PTRACE_MODE_ATTACH != 0
        && program::of(task, profile::current()).has_any(Marks::DAEMON);
    refuse_if(is_threat, Hook::Ptrace, Untyped::NULL)
}

/// Nor may a tracer start a daemon of its own. By this hook the program has been hashed.
#[lsm(hook = "bprm_creds_from_file")]
fn seal_exec(context: LsmContext) -> i32 {
    let file = context.pointer::<Binprm>(0).file().untyped();
    let is_threat = kernel::current_task().ptrace() != 0
        && program::of_file(file, profile::current()).has_any(Marks::DAEMON);
    refuse_if(is_threat, Hook::Ptrace, file.dentry())
}

verified_once! {
    /// Whether taking this mount away would take the pins along: it is one of the host's that hold
    /// them, or its going would be passed on to one.
    fn holds_the_pins(mount: Untyped<Mount>, with_its_children: u32) -> u32 {
        const FIRST: usize = word::MOUNTS.start;
        let is_peer = |mount: Untyped<Mount>, word: u64| word >> 32 != 0 && word >> 32 == mount.group().into();
        let is_in = |index| mount.id() == state(index) as u32 || is_peer(mount, state(index));
        if mount.id() == state(FIRST) as u32
            || is_peer(mount.parent(), state(FIRST + 1)) && mount.point().name_start() == const { word_of(b"bpf") }
        {
            return 1;
        }
        (with_its_children != 0 && (FIRST + 1..word::MOUNTS.end).any(is_in)).into()
    }
}

#[lsm(hook = "sb_umount")]
fn seal_umount(context: LsmContext) -> i32 {
    const MNT_DETACH: u32 = 2;
    let mount = context.pointer::<PublicMount>(0).untyped().mount();
    let is_threat = holds_the_pins(mount, context.number(1) as u32 & MNT_DETACH) != 0;
    refuse_if(is_threat, Hook::Call, Untyped::NULL)
}

#[lsm(hook = "move_mount")]
fn seal_move_mount(context: LsmContext) -> i32 {
    let mount = context.pointer::<Path>(0).untyped().mount().mount();
    refuse_if(
        is_the_hosts(mount) && holds_the_pins(mount, 1) != 0,
        Hook::Call,
        Untyped::NULL,
    )
}

/// Here the mount to be moved is only a string, so none may move in the host's namespace.
#[lsm(hook = "sb_mount")]
fn seal_mount(context: LsmContext) -> i32 {
    const MS_MOVE: u64 = 0x2000;
    let mount = context.pointer::<Path>(1).untyped().mount().mount();
    refuse_if(
        context.number(3) & MS_MOVE != 0 && is_the_hosts(mount),
        Hook::Call,
        Untyped::NULL,
    )
}

#[inline(always)]
fn is_the_hosts(mount: Untyped<Mount>) -> bool {
    state(word::MOUNT_NAMESPACE) == mount.namespace().number().into()
}
