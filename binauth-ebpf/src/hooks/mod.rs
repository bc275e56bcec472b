//! The hooks, by the setting that attaches them. Each tests the cheap conditions itself and hands
//! the rest to a module. The kernel crate's `groups.rs` lists them.

mod exec_check;
mod files;
#[cfg(not(feature = "lean"))]
mod identity;
mod installers;
mod kernel_code;
#[cfg(not(feature = "lean"))]
mod memory;
#[cfg(not(feature = "lean"))]
mod pins;
mod scripts;
#[cfg(not(feature = "lean"))]
mod seal;

const PROT_WRITE: u64 = 0x2;
const PROT_EXEC: u64 = 0x4;
const MAP_ANONYMOUS: u64 = 0x20;
/// In the mode of a ptrace check: the caller wants control, not just to look.
const PTRACE_MODE_ATTACH: u64 = 0x2;
