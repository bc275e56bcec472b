//! The BPF programs and their maps. The only user of aya.

mod batching;
mod btf;
mod containers;
mod deadlines;
mod error;
pub mod fitness;
mod groups;
mod hooks;
mod image;
pub mod installed_kernel;
mod installers;
mod interface;
mod kernel_config;
mod layout;
mod loader;
pub mod lock;
mod outgoing;
mod pins;
mod policy_maps;
mod prehash;
mod prober;
mod ring;
mod running;
mod seal;
mod self_test;
mod shared_prober;
mod statistics;
#[expect(unsafe_code, reason = "maps memory, and makes raw system calls")]
mod sys;
pub mod watch;

pub use crate::error::KernelError;
pub use containers::{ContainerMaps, Doorbell};
pub use groups::{Group, GroupStatus};
pub use hooks::Hooks;
pub use installers::{Installers, Losses, Trace, TraceRing};
pub use interface::{HookStatus, Kernel, Setup};
pub use layout::KernelLayout;
pub use loader::verify;
pub use outgoing::detach;
pub use pins::{are_hooks_pinned, is_ring_kept};
pub use prober::{Canary, Prober, is_enforcing};
pub use ring::{KernelEvent, Ring};
pub use running::RunningKernel;
pub use seal::SealMark;
pub use shared_prober::SharedProber;
pub use statistics::Statistics;

pub use sys::touch_mapping;
