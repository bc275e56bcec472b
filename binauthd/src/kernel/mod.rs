//! The BPF programs and their maps. The only user of aya.

mod btf;
mod groups;
mod hooks;
mod object;
mod outgoing;
mod pins;
mod policy_maps;
mod probe;
mod ring;
mod seal;
mod self_test;
mod shape;

use std::io;

pub(crate) use groups::{Group, GroupStatus};
pub(crate) use hooks::{Hooks, Setup, Statistics};
pub(crate) use object::verify;
pub(crate) use outgoing::Outgoing;
pub(crate) use pins::{are_hooks_pinned, detach, is_ring_kept};
pub(crate) use probe::{Canary, Prober, is_enforcing};
pub(crate) use ring::{KernelEvent, Ring};
pub(crate) use seal::SealMark;
pub(crate) use shape::{Shape, is_overlay_loaded};

#[derive(Debug, thiserror::Error)]
pub(crate) enum KernelError {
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
    #[error("cannot manage the pins in {}", crate::paths::PINS)]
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

/// Nanoseconds since boot, counting suspend: the hooks' clock.
pub(crate) fn boot_time() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
