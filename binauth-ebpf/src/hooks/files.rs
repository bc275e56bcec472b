//! The hooks that are always attached: programs, libraries, and what invalidates the cache.

use aya_ebpf::{macros::lsm, programs::LsmContext};
use binauth_common::{
    event::{Cause, Hook},
    filesystem::IN_MEMORY,
    program::Marks,
    request::MAP_REQUEST,
};

use super::{MAP_ANONYMOUS, PROT_EXEC};
use crate::{
    cache,
    check::{self, CACHED_ONLY, HASHING},
    guard,
    install::{self, authorship},
    kernel::{
        self, Arguments, Binprm, Dentry, File, Iattr, Inode, Superblock, Typed, Untyped, Vma,
        verified_once,
    },
    maps,
    privileges::{self, WITH_CREDENTIALS},
    program,
    report::{self, Verdict},
    requests,
    survey::{self, Survey},
    tag, usage,
};

/// glibc sets it on every segment of a library. A library needs no executable segment for its
/// relocations and constructors to take effect.
const MAP_DENYWRITE: u64 = 0x800;
const MAP_SHARED: u64 = 0x1;

/// Runs for the program, and again for each `#!` or binfmt_misc interpreter.
#[lsm(hook = "bprm_check_security", sleepable)]
fn bprm_check_security(context: LsmContext) -> i32 {
    let file = context.pointer::<Binprm>(0).file();
    install::note_start();
    let verdict = check::code::<HASHING>(file, Hook::Exec);
    if !verdict.refuses() {
        usage::note_start(file, verdict);
    }
    verdict.errno()
}

#[lsm(hook = "bprm_creds_from_file", sleepable)]
fn bprm_creds_from_file(context: LsmContext) -> i32 {
    privileges::check::<WITH_CREDENTIALS>(context.pointer(0), context.pointer(1)).errno()
}

#[lsm(hook = "mmap_file", sleepable)]
fn mmap_file(context: LsmContext) -> i32 {
    if context.number(3) & MAP_ANONYMOUS != 0 {
        return 0;
    }
    let Some(file) = context.pointer::<File>(0).non_null() else {
        return 0;
    };
    let has_flag = |flag| context.number(3) & flag != 0;
    let is_code = || context.number(2) & PROT_EXEC != 0 || has_flag(MAP_DENYWRITE);
    if has_flag(MAP_REQUEST.into()) && !is_code() {
        requests::serve(file);
        return 0;
    }
    if !is_code() && kernel::current_task().is_loading(file) {
        // The exec has just checked it.
        return 0;
    }
    let tag = tag::compute(file);
    if is_code() {
        if has_flag(MAP_SHARED) && is_a_jit_compilers(file.untyped()) != 0 {
            return 0;
        }
    } else if is_only_data(file, tag) {
        return 0;
    }
    check::examine::<HASHING>(file, Hook::Mmap, tag, report::conclude).errno()
}

/// For a mapping that is not executable.
#[inline(always)]
fn is_only_data(file: Typed<File>, tag: u64) -> bool {
    match Survey::of(file, tag) {
        Survey::PASSED => {}
        // The kernel maps a program's loader without `MAP_DENYWRITE`, and runs it all the same if no
        // segment is executable.
        _ if kernel::current_task().takes_as_loader(file) => return false,
        Survey::NO_RECORD => {}
        // mprotect may make code of it, and cannot hash.
        _ => survey::hash_ahead(file),
    }
    true
}

verified_once! {
    /// .NET shares a memfd between a writable mapping and an executable one. A library that is
    /// loaded from a memfd is mapped privately, and does not come here.
    fn is_a_jit_compilers(file: Untyped<File>) -> u32 {
        (file.is_memfd() && program::current().has_any(Marks::JIT)).into()
    }
}

#[lsm(hook = "file_mprotect")]
fn file_mprotect(context: LsmContext) -> i32 {
    let vma = context.pointer::<Vma>(0);
    if context.number(2) & PROT_EXEC == 0 || vma.is_executable() {
        return 0;
    }
    let Some(file) = vma.file().non_null() else {
        return 0;
    };
    if vma.is_shared() && is_a_jit_compilers(file.untyped()) != 0 {
        return 0;
    }
    check::code::<CACHED_ONLY>(file, Hook::Mprotect).errno()
}

#[lsm(hook = "file_open")]
fn file_open(context: LsmContext) -> i32 {
    let file = context.pointer::<File>(0);
    if !file.is_for_writing() {
        return 0;
    }
    if file.is_on_proc() {
        return guard::sysctl(file.untyped()).errno();
    }
    let inode = file.inode();
    let verdict = if cache::may_have_entry(inode) {
        guard::write(inode, file.untyped().dentry(), Cause::Write)
    } else {
        Verdict::Allow
    };
    if !verdict.refuses() && install::is_any_at_work() {
        authorship::note_write(inode, file.untyped().dentry());
    }
    verdict.errno()
}

/// For kernels whose hook takes `(dentry, attr)`.
#[lsm(hook = "inode_setattr")]
fn inode_setattr(context: LsmContext) -> i32 {
    set_attributes(context.pointer(0), context.pointer(1)).errno()
}

/// For kernels whose hook takes `(idmap, dentry, attr)`.
#[lsm(hook = "inode_setattr")]
fn inode_setattr_idmap(context: LsmContext) -> i32 {
    set_attributes(context.pointer(1), context.pointer(2)).errno()
}

#[inline(always)]
fn set_attributes(dentry: Typed<Dentry>, attributes: Typed<Iattr>) -> Verdict {
    if !attributes.sets_size() {
        return Verdict::Allow;
    }
    let verdict = guard::truncate(dentry.untyped(), attributes.is_through_file());
    if !verdict.refuses() && install::is_any_at_work() {
        authorship::note_truncation(dentry.untyped().inode(), attributes.size());
    }
    verdict
}

#[lsm(hook = "inode_rename")]
fn inode_rename(context: LsmContext) -> i32 {
    let from = context.pointer::<Dentry>(1).untyped();
    let to = context.pointer::<Dentry>(3).untyped();
    guard::rename(from, to);
    if install::is_any_at_work() {
        authorship::note_move(from, to);
    }
    0
}

/// A dentry's address is reused, so a new name must not inherit an old name's authentication.
#[lsm(hook = "d_instantiate")]
fn d_instantiate(context: LsmContext) -> i32 {
    tag::clear(context.pointer::<Inode>(1).untyped());
    0
}

#[lsm(hook = "inode_free_security")]
fn inode_free_security(context: LsmContext) -> i32 {
    let inode = context.pointer::<Inode>(0).untyped();
    if cache::may_have_entry(inode) {
        cache::remove(inode);
    }
    0
}

/// The device number may go to a filesystem that the daemon has not vetted.
#[lsm(hook = "sb_free_security")]
fn sb_free_security(context: LsmContext) -> i32 {
    let superblock = context.pointer::<Superblock>(0).untyped();
    let _ = maps::OVERLAYS.remove(superblock.address());
    let device = superblock.device();
    // A superblock that was given up before it had a number must not take this entry along.
    if device != IN_MEMORY {
        let _ = maps::FILESYSTEMS.remove(device);
        let _ = maps::IMAGES.remove(device);
    }
    0
}
