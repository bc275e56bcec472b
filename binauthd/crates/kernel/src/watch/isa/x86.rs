//! x86-64.

use super::{Displaced, Instruction};
use crate::watch::view::{number, relative};

pub(in crate::watch) const BREAKPOINT: u8 = 0xcc;
pub(in crate::watch) const CALL: u8 = 0xe8;
pub(in crate::watch) const JUMP: u8 = 0xe9;
/// What is at an ftrace site that is not in use.
pub(in crate::watch) const NOP: [u8; 5] = [0x0f, 0x1f, 0x44, 0, 0];
/// The most that comes before a function's ftrace site: a landing pad.
pub(in crate::watch) const PROLOGUE: u64 = 4;

/// Functions whose static calls are replaced by what they do.
const INLINED: [(&str, [u8; 5]); 3] = [
    ("__static_call_return0", [0x2e, 0x2e, 0x2e, 0x31, 0xc0]),
    ("__WARN_trap", [0x67, 0x48, 0x0f, 0xb9, 0x3a]),
    (
        "__raw_callee_save___native_queued_spin_unlock",
        [0x3e, 0x3e, 0xc6, 0x07, 0x00],
    ),
];

/// The instruction at the start of `bytes`, which are at `address`, and its length.
pub(in crate::watch) fn decode(address: u64, bytes: &[u8]) -> Option<(Instruction, u8)> {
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

/// Every call reaches its target without one.
pub(in crate::watch) fn veneer_target(_address: u64, _code: [u32; 3]) -> Option<u64> {
    None
}

/// Puts back what a kprobe has replaced at the start of `code`, which is from `address`.
pub(in crate::watch) fn undo_probe(probe: &Displaced, address: u64, code: &mut [u8]) {
    let target = relative(address.wrapping_add(5), number(code, 1));
    match code {
        [first @ BREAKPOINT, ..] => *first = probe.original[0],
        [JUMP, _, _, _, _, ..] if target == probe.detour => {
            code[..5].copy_from_slice(&probe.original);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};
    use test_support::seeded;

    use super::{super::MAX_LEN, Instruction::*, *};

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
