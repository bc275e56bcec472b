//! The few instructions that x86 kernels patch in and out.

use super::view::{number, relative};

pub(super) const BREAKPOINT: u8 = 0xcc;
pub(super) const CALL: u8 = 0xe8;
pub(super) const JUMP: u8 = 0xe9;
pub(super) const NOP: [u8; 5] = [0x0f, 0x1f, 0x44, 0, 0];
/// `lock`, and the prefix that replaces it while there is one CPU.
pub(super) const LOCK_PREFIXES: [u8; 2] = [0xf0, 0x3e];
/// The longest of them.
pub(super) const MAX_LEN: usize = 6;

/// Functions whose static calls are replaced by what they do.
const INLINED: [(&str, [u8; 5]); 3] = [
    ("__static_call_return0", [0x2e, 0x2e, 0x2e, 0x31, 0xc0]),
    ("__WARN_trap", [0x67, 0x48, 0x0f, 0xb9, 0x3a]),
    (
        "__raw_callee_save___native_queued_spin_unlock",
        [0x3e, 0x3e, 0xc6, 0x07, 0x00],
    ),
];

#[derive(Clone, Copy, Debug, PartialEq)]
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

/// The instruction at the start of `bytes`, which are at `address`, and its length.
pub(super) fn decode(address: u64, bytes: &[u8]) -> Option<(Instruction, u8)> {
    let target = |length: u64| relative(address.wrapping_add(length), number(bytes, length - 4));
    Some(match *bytes {
        [0x66, 0x90, ..] => (Instruction::Nop, 2),
        [0xeb, near, ..] => {
            let target = relative(address.wrapping_add(2), (near as i8).into());
            (Instruction::Jump(target), 2)
        }
        [CALL, _, _, _, _, ..] => (Instruction::Call(target(5)), 5),
        [JUMP, _, _, _, _, ..] => (Instruction::Jump(target(5)), 5),
        [0x0f, condition @ 0x80..=0x8f, _, _, _, _, ..] => {
            (Instruction::Branch(condition, target(6)), 6)
        }
        // What follows is padding, which differs between a compiler's and the kernel's own.
        [0xc3, BREAKPOINT | 0x90, _, _, _, ..] => (Instruction::Return, 5),
        _ if bytes.starts_with(&NOP) => (Instruction::Nop, 5),
        _ => {
            let (function, _) = INLINED.iter().find(|(_, code)| bytes.starts_with(code))?;
            (Instruction::Inlined(function), 5)
        }
    })
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};
    use test_support::seeded;

    use super::{Instruction::*, *};

    #[test]
    fn targets_count_from_the_next_instruction() {
        let at_1000 = |bytes: &[u8]| decode(1000, bytes);
        assert_eq!(at_1000(&[0xeb, 0xfe]), Some((Jump(1000), 2)));
        assert_eq!(at_1000(&[CALL, 1, 1, 0, 0]), Some((Call(1262), 5)));
        assert_eq!(
            at_1000(&[0x0f, 0x85, 0xf6, 0xff, 0xff, 0xff]),
            Some((Branch(0x85, 996), 6))
        );
        assert_eq!(at_1000(&[CALL, 1, 1, 0]), None);
        assert_eq!(at_1000(&[BREAKPOINT, 0x1f, 0x44, 0, 0]), None);
    }

    proptest! {
        #![proptest_config(seeded(128))]

        #[test]
        fn no_instruction_is_longer_than_its_bytes(
            address: u64,
            first in prop::sample::select(&[0x0f, 0x66, 0xc3, 0xeb, CALL, JUMP]),
            rest in vec(any::<u8>(), 0..7),
        ) {
            let bytes = [&[first], &rest[..]].concat();
            let length = decode(address, &bytes).map_or(0, |(_, length)| length.into());
            prop_assert!(length <= bytes.len().min(MAX_LEN));
        }
    }
}
