//! Which BPF programs a set of features needs.

use binauth_common::profile::Features;

use super::Shape;

#[derive(Clone, Copy)]
pub(super) struct Program {
    pub(super) name: &'static str,
    pub(super) hook: &'static str,
}

/// Named after their hooks. In order of attachment: what invalidates the cache must be there
/// before what fills it.
const ALWAYS: [&str; 10] = [
    "inode_free_security",
    "sb_free_security",
    "d_instantiate",
    "inode_rename",
    "inode_setattr",
    "file_open",
    "file_mprotect",
    "mmap_file",
    "bprm_check_security",
    "bprm_creds_from_file",
];

/// Each is attached if any of its features is on.
const OPTIONAL: [(&str, &str, Features); 29] = {
    use Features as F;
    [
        ("kernel_read_file", "kernel_read_file", F::KERNEL),
        ("kernel_load_data", "kernel_load_data", F::KERNEL),
        ("kernel_post_load_data", "kernel_post_load_data", F::KERNEL),
        ("task_prctl", "task_prctl", F::BY_PROGRAM),
        ("pin_open", "file_open", F::PINS),
        ("script_open", "file_open", F::SCRIPTS),
        ("script_read", "file_permission", F::SCRIPTS),
        ("memory_mmap", "mmap_file", F::MEMORY),
        ("memory_mprotect", "file_mprotect", F::MEMORY),
        ("memory_address", "mmap_addr", F::MEMORY),
        ("memory_open", "file_open", F::MEMORY),
        ("memory_userfaultfd", "inode_init_security_anon", F::MEMORY),
        ("memory_ptrace", "ptrace_access_check", F::MEMORY),
        ("memory_traceme", "ptrace_traceme", F::MEMORY),
        ("locked_down", "locked_down", F::RAW_MEMORY.and(F::SEAL)),
        ("bpf", "bpf", F::BPF.and(F::SEAL)),
        ("seal_open", "file_open", F::SEAL),
        ("seal_unlink", "inode_unlink", F::SEAL),
        ("seal_rmdir", "inode_rmdir", F::SEAL),
        ("seal_mkdir", "inode_mkdir", F::SEAL),
        ("seal_link", "inode_link", F::SEAL),
        ("seal_rename", "inode_rename", F::SEAL),
        ("seal_setattr", "inode_setattr", F::SEAL),
        ("seal_map", "bpf_map", F::SEAL),
        ("seal_ptrace", "ptrace_access_check", F::SEAL),
        ("seal_exec", "bprm_creds_from_file", F::SEAL),
        ("seal_umount", "sb_umount", F::SEAL),
        ("seal_move_mount", "move_mount", F::SEAL),
        ("seal_mount", "sb_mount", F::SEAL),
    ]
};

/// Takes the variant that suits this kernel.
fn for_kernel(name: &'static str, hook: &'static str, shape: &Shape) -> Program {
    let can_hash = shape.features.has_any(Features::HASH_AT_OPEN);
    let (name, hook) = match name {
        "inode_setattr" if shape.setattr_has_idmap => ("inode_setattr_idmap", hook),
        "seal_setattr" if shape.setattr_has_idmap => ("seal_setattr_idmap", hook),
        "pin_open" if can_hash => ("pin_post_open", "file_post_open"),
        "script_open" if can_hash => ("script_post_open", "file_post_open"),
        _ => (name, hook),
    };
    Program { name, hook }
}

pub(super) fn always(shape: &Shape) -> Vec<Program> {
    ALWAYS.map(|hook| for_kernel(hook, hook, shape)).into()
}

pub(super) fn optional(shape: &Shape, features: Features) -> Vec<Program> {
    let wanted = OPTIONAL
        .iter()
        .filter(|(.., any_of)| features.has_any(*any_of));
    wanted
        .map(|&(name, hook, _)| for_kernel(name, hook, shape))
        .collect()
}
