//! How one kernel differs from others, as far as the hooks care.

use std::{fs, path::Path};

use binauth_common::{layout::Layout, profile::Features};
use rustix::mount::{FsOpenFlags, fsopen};

use crate::{
    KernelError,
    btf::{self, Btf},
};

pub(crate) const PATH: &str = "/sys/kernel/btf/vmlinux";
const OVERLAY_PATH: &str = "/sys/kernel/btf/overlay";
/// Those that are looked for, all in one pass.
const FUNCTIONS: [&str; 7] = [
    "bpf_ima_file_hash",
    "__bpf_prog_enter_sleepable_recur",
    "bpf_lsm_inode_setattr",
    "bpf_lsm_file_post_open",
    "bpf_rdonly_cast",
    "bpf_preempt_disable",
    "bpf_preempt_enable",
];

pub struct KernelLayout {
    pub(crate) offsets: Layout,
    /// `inode_setattr` takes the mount's ID map as its first argument.
    pub(crate) setattr_has_idmap: bool,
    /// Those that no setting has to ask for.
    pub features: Features,
    /// See [`Btf::only_hooks`].
    pub(crate) hook_types: Vec<u8>,
}

/// Whether overlayfs is a module that has been loaded.
pub(crate) fn is_overlay_loaded() -> bool {
    Path::new(OVERLAY_PATH).exists()
}

impl KernelLayout {
    /// Reads the running kernel's BTF, after loading the modules that `wanted` needs.
    pub(crate) fn read_for(wanted: Features) -> Result<Self, KernelError> {
        if wanted.has_any(Features::CONTAINERS.union(Features::OVERLAY)) {
            // Loads overlayfs. If that fails, the overlay group says that it is missing.
            let _ = fsopen("overlay", FsOpenFlags::FSOPEN_CLOEXEC);
        }
        let kernel =
            fs::read(PATH).map_err(|error| KernelError::Btf(format!("{PATH}: {error}")))?;
        Self::parse(&kernel, &fs::read(OVERLAY_PATH).unwrap_or_default())
    }

    /// Of a decompressed kernel and its overlay module, which is empty if there is none.
    pub(crate) fn of_images(kernel: &[u8], overlay: &[u8]) -> Result<Self, KernelError> {
        let kernel = btf::find_in(kernel).ok_or(KernelError::Lacks("BTF".into()))?;
        Self::parse(kernel, btf::find_in(overlay).unwrap_or_default())
    }

    /// Fails if the kernel lacks what the core needs.
    fn parse(kernel: &[u8], overlay: &[u8]) -> Result<Self, KernelError> {
        let mut btf = Btf::default();
        btf.add(kernel)
            .ok_or_else(|| KernelError::Btf("it is malformed".into()))?;
        // Without it, overlays are not trusted.
        btf.add(overlay);
        let lacks = |what: &str| KernelError::Lacks(what.into());
        let functions = btf.functions(FUNCTIONS);
        let [file_hash, reentry, setattr, post_open, ..] = functions;
        let setattr = setattr.ok_or_else(|| lacks("BPF-LSM hooks"))?;
        file_hash.ok_or_else(|| lacks("bpf_ima_file_hash"))?;
        // Linux gained that function along with the fix that the message names.
        reentry.ok_or_else(|| {
            lacks("fix for hooks that are skipped while another task sleeps in them (Linux 6.1.54)")
        })?;
        let layout = Layout::resolve(|name| match name.strip_prefix("ID of ") {
            Some(name) => functions[FUNCTIONS.iter().position(|&it| it == name)?].map(|it| it.id),
            None => look_up(&btf, name),
        });
        if let Some(field) = layout.lacks(Features::CORE) {
            return Err(lacks(field));
        }
        let has = |feature| layout.lacks(feature).is_none();
        Ok(Self {
            setattr_has_idmap: setattr.parameters == 3,
            features: Features::CHANGED_SCRIPTS
                .union(Features::INSTALLERS)
                .union_if(has(Features::OVERLAY), Features::OVERLAY)
                .union_if(has(Features::EXEC_CHECK), Features::EXEC_CHECK)
                .union_if(post_open.is_some(), Features::HASH_AT_OPEN),
            offsets: layout,
            hook_types: btf.only_hooks(),
        })
    }

    pub(crate) fn has_hook(&self, hook: &str) -> bool {
        let name = format!("\0bpf_lsm_{hook}\0");
        memchr::memmem::find(&self.hook_types, name.as_bytes()).is_some()
    }
}

/// The value of one of [`Layout`]'s names.
pub(crate) fn look_up(btf: &Btf<'_>, name: &str) -> Option<u32> {
    const CALLS: [(&str, i64); 3] = [
        ("SYS_read", libc::SYS_read),
        ("SYS_execve", libc::SYS_execve),
        ("SYS_execveat", libc::SYS_execveat),
    ];
    if let Some(&(_, number)) = CALLS.iter().find(|call| call.0 == name) {
        Some(number as u32)
    } else if let Some(field) = name.strip_prefix("bit of ") {
        btf.bit_offset_of(field)
    } else if let Some(structure) = name.strip_prefix("size of ") {
        btf.size_of(structure)
    } else if name.contains('.') {
        btf.bit_offset_of(name).map(|bits| bits / 8)
    } else {
        btf.enumerator(name)
    }
}
