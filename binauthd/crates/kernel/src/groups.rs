//! The BPF programs: the core, which is always attached, and optional groups. A group is attached
//! whole or not at all, and its failure leaves the core and the other groups working.

use std::fmt;

use binauth_common::profile::Features;
use serde::{Deserialize, Serialize};

use crate::{KernelError, KernelLayout};

#[derive(Clone, Copy)]
pub(crate) struct Program {
    pub(crate) name: &'static str,
    pub(crate) hook: &'static str,
}

/// Named after their hooks. In order of attachment: what invalidates the cache must be there
/// before what fills it.
pub(crate) const CORE: [&str; 10] = [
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

/// Each with its hook, and the features of the groups that it belongs to.
const OPTIONAL: &[(&str, &str, Features)] = {
    use Features as F;
    &[
        ("exec_check", "bprm_creds_for_exec", F::EXEC_CHECK),
        ("kernel_read_file", "kernel_read_file", F::KERNEL),
        ("kernel_post_read_file", "kernel_post_read_file", F::KERNEL),
        ("kernel_load_data", "kernel_load_data", F::KERNEL),
        ("kernel_post_load_data", "kernel_post_load_data", F::KERNEL),
        ("task_prctl", "task_prctl", F::BY_PROGRAM),
        ("exec_mapping", "mmap_file", F::BY_PROGRAM),
        ("pin_open", "file_open", F::PINS),
        (
            "script_open",
            "file_open",
            F::SCRIPTS.union(F::CHANGED_SCRIPTS),
        ),
        ("installer_unlink", "inode_unlink", F::INSTALLERS),
        ("installer_link", "inode_link", F::INSTALLERS),
        ("installer_connect", "socket_connect", F::INSTALLERS),
        ("script_read", "file_permission", F::SCRIPTS),
        ("memory_mmap", "mmap_file", F::MEMORY),
        ("memory_mprotect", "file_mprotect", F::MEMORY),
        ("memory_address", "mmap_addr", F::MEMORY),
        ("memory_open", "file_open", F::MEMORY),
        ("memory_userfaultfd", "inode_init_security_anon", F::MEMORY),
        ("memory_ptrace", "ptrace_access_check", F::MEMORY),
        ("memory_traceme", "ptrace_traceme", F::MEMORY),
        ("locked_down", "locked_down", F::RAW_MEMORY.union(F::SEAL)),
        ("bpf", "bpf", F::BPF.union(F::SEAL)),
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    /// Has no programs of its own: its code is within the core's.
    Overlay,
    ExecCheck,
    ChangedScripts,
    Installers,
    Kernel,
    Pins,
    Scripts,
    Memory,
    RawMemory,
    Bpf,
    Sealed,
}

impl Group {
    const ALL: [Self; 11] = [
        Self::Overlay,
        Self::ExecCheck,
        Self::ChangedScripts,
        Self::Installers,
        Self::Kernel,
        Self::Pins,
        Self::Scripts,
        Self::Memory,
        Self::RawMemory,
        Self::Bpf,
        Self::Sealed,
    ];

    pub(crate) fn feature(self) -> Features {
        match self {
            Self::Overlay => Features::OVERLAY,
            Self::ExecCheck => Features::EXEC_CHECK,
            Self::ChangedScripts => Features::CHANGED_SCRIPTS,
            Self::Installers => Features::INSTALLERS,
            Self::Kernel => Features::KERNEL,
            Self::Pins => Features::PINS,
            Self::Scripts => Features::SCRIPTS,
            Self::Memory => Features::MEMORY,
            Self::RawMemory => Features::RAW_MEMORY,
            Self::Bpf => Features::BPF,
            Self::Sealed => Features::SEAL,
        }
    }

    pub fn wanted(features: Features) -> impl Iterator<Item = Self> {
        let has_containers = features.has_any(Features::CONTAINERS);
        let features = features.union_if(has_containers, Features::OVERLAY);
        Self::ALL
            .into_iter()
            .filter(move |group| features.has_any(group.feature()))
    }

    pub(crate) fn programs(self, layout: &KernelLayout) -> Vec<Program> {
        OPTIONAL
            .iter()
            .filter(|(.., groups)| groups.has_any(self.feature()))
            .map(|&(name, hook, _)| for_kernel(name, hook, layout))
            .collect()
    }

    /// Fails with a field or a hook that the group needs and the kernel lacks.
    pub(crate) fn require_support(self, layout: &KernelLayout) -> Result<(), KernelError> {
        let mut hooks = self
            .programs(layout)
            .into_iter()
            .map(|program| program.hook);
        let lack = match layout.offsets.lacks(self.feature()) {
            Some(_) if self == Self::Overlay => Some("overlayfs that BTF describes".into()),
            Some(field) => Some(field.into()),
            None => hooks
                .find(|hook| !layout.has_hook(hook))
                .map(|hook| format!("hook {hook}")),
        };
        lack.map_or(Ok(()), |lack| Err(KernelError::Lacks(lack)))
    }
}

impl fmt::Display for Group {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupStatus {
    pub name: Group,
    pub ok: bool,
    /// A sentence that names the group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
}

impl GroupStatus {
    pub(crate) fn working(name: Group) -> Self {
        Self {
            name,
            ok: true,
            fault: None,
        }
    }

    /// `what` completes "The hooks for the group ...".
    pub(crate) fn failed(name: Group, what: String) -> Self {
        Self {
            name,
            ok: false,
            fault: Some(format!("the hooks for `{name}` {what}")),
        }
    }
}

/// Takes the variant that suits this kernel.
fn for_kernel(name: &'static str, hook: &'static str, layout: &KernelLayout) -> Program {
    let can_hash = layout.features.has_any(Features::HASH_AT_OPEN);
    let (name, hook) = match name {
        "inode_setattr" if layout.setattr_has_idmap => ("inode_setattr_idmap", hook),
        "seal_setattr" if layout.setattr_has_idmap => ("seal_setattr_idmap", hook),
        "pin_open" if can_hash => ("pin_post_open", "file_post_open"),
        "script_open" if can_hash => ("script_post_open", "file_post_open"),
        _ => (name, hook),
    };
    Program { name, hook }
}

pub(crate) fn core(layout: &KernelLayout) -> Vec<Program> {
    CORE.map(|hook| for_kernel(hook, hook, layout)).into()
}
