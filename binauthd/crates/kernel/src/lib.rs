//! The BPF programs and their maps. The only user of aya.

mod btf;
mod error;
pub mod fitness;
mod groups;
mod hooks;
pub mod installed_kernel;
mod kernel_config;
mod object;
mod outgoing;
mod pins;
mod policy_maps;
mod probe;
mod ring;
mod seal;
mod self_test;
mod shape;
#[expect(unsafe_code, reason = "maps memory, and makes raw system calls")]
mod sys;

pub use crate::error::KernelError;
pub use groups::{Group, GroupStatus};
pub use hooks::{Hooks, Setup, Statistics};
pub use object::verify;
pub use outgoing::{Outgoing, detach};
pub use pins::{are_hooks_pinned, is_ring_kept};
pub use probe::{Canary, Prober, is_enforcing};
pub use ring::{KernelEvent, Ring};
pub use seal::SealMark;
pub use shape::{Shape, is_overlay_loaded};

pub use sys::touch_mapping;
