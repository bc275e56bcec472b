//! Why the hooks cannot be loaded or fed.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum KernelError {
    #[error("cannot use the kernel's BTF: {0}")]
    Btf(String),
    #[error("cannot load the BPF object")]
    Load(#[from] Box<aya::EbpfError>),
    #[error("the kernel has no {0}")]
    Lacks(String),
    #[error(
        "the kernel's verifier rejected the hook {name} (\"{objection}\"), so this binauth does \
         not know this kernel; upgrade binauth, or boot an older kernel"
    )]
    Rejected {
        name: &'static str,
        objection: String,
    },
    #[error("a security module or a missing capability forbids loading BPF programs")]
    Forbidden,
    #[error("cannot load the hook {name}: {cause}")]
    NotLoaded { name: &'static str, cause: String },
    #[error(
        "cannot attach the hook {name} ({cause}); the kernel needs \
         CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS, which arm64 has from Linux 6.4"
    )]
    NotAttached { name: &'static str, cause: String },
    #[error("cannot use a BPF map")]
    Map(#[from] aya::maps::MapError),
    #[error("the BPF object lacks {0}")]
    Missing(&'static str),
    #[error("cannot manage the pins in {}", binauth_policy::paths::PINS)]
    Pins(#[source] io::Error),
    #[error("cannot talk to the hooks")]
    Io(#[from] io::Error),
    #[error(
        "the hooks are attached but do not run; check that `bpf` is in lsm= on the kernel command \
         line, and that kernel.ftrace_enabled is 1"
    )]
    Inert,
    #[error("IMA does not hash with SHA-256; boot with ima_hash=sha256 on the kernel command line")]
    WrongHash,
}
