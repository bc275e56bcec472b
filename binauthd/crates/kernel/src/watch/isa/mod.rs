//! The few instructions that kernels patch in and out. Each architecture has the same items.

#[cfg(any(test, target_arch = "aarch64"))]
#[cfg_attr(
    not(target_arch = "aarch64"),
    expect(dead_code, reason = "only tested")
)]
mod arm64;
#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(target_arch = "aarch64")]
pub(super) use arm64::*;
#[cfg(target_arch = "x86_64")]
pub(super) use x86::*;

/// The longest of them, on any architecture.
pub(super) const MAX_LEN: usize = 6;
/// x86's `lock`, and the prefix that replaces it while there is one CPU.
pub(super) const LOCK_PREFIXES: [u8; 2] = [0xf0, 0x3e];

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(target_arch = "aarch64", expect(dead_code, reason = "no static calls"))]
pub(super) enum Instruction {
    Nop,
    Call(u64),
    Jump(u64),
    /// With the opcode that holds its condition.
    Branch(u8, u64),
    Return,
    /// In place of a call of the function with this symbol.
    Inlined(&'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Displaced {
    /// The code that a kprobe covers.
    pub(super) original: [u8; 5],
    /// Where the probe leads if it is a jump. Of one that cannot be, whatever follows it in memory.
    pub(super) detour: u64,
}
