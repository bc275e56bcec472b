//! arm64, where every instruction is one little-endian word.

use super::{Displaced, Instruction};

/// What is at an ftrace site that is not in use.
pub(in crate::watch) const NOP: [u8; 4] = 0xd503_201f_u32.to_le_bytes();
/// The most that comes before a function's ftrace site: a landing pad, and a copy of the link register.
pub(in crate::watch) const PROLOGUE: u64 = 8;
/// `brk #4`.
const BREAKPOINT: [u8; 4] = 0xd420_0080_u32.to_le_bytes();

/// The low `bits` of a word, as a signed number.
fn signed(word: u32, bits: u32) -> i64 {
    ((word << (32 - bits)) as i32 >> (32 - bits)).into()
}

/// The instruction at the start of `bytes`, which are at `address`, and its length.
pub(in crate::watch) fn decode(address: u64, bytes: &[u8]) -> Option<(Instruction, u8)> {
    let word = u32::from_le_bytes(*bytes.first_chunk()?);
    let target = address.wrapping_add_signed(4 * signed(word, 26));
    let instruction = match word >> 26 {
        0b00_0101 => Instruction::Jump(target),
        0b10_0101 => Instruction::Call(target),
        _ if bytes.starts_with(&NOP) => Instruction::Nop,
        _ => return None,
    };
    Some((instruction, 4))
}

/// A call reaches 128 MiB. A module that is further from its target goes through `adrp x16`,
/// `add x16` and `br x16`.
pub(in crate::watch) fn veneer_target(address: u64, code: [u32; 3]) -> Option<u64> {
    let [adrp, add, branch] = code;
    let pages = signed(adrp >> 5, 19) << 2 | i64::from(adrp >> 29 & 3);
    let page = (address & !0xfff).wrapping_add_signed(pages << 12);
    (adrp & 0x9f00_001f == 0x9000_0010 && add & 0xffc0_03ff == 0x9100_0210 && branch == 0xd61f_0200)
        .then_some(page | u64::from(add >> 10 & 0xfff))
}

/// Puts back what a kprobe has replaced at the start of `code`.
pub(in crate::watch) fn undo_probe(probe: &Displaced, _address: u64, code: &mut [u8]) {
    if code.starts_with(&BREAKPOINT) {
        code[..4].copy_from_slice(&probe.original[..4]);
    }
}

#[cfg(test)]
mod tests {
    use super::{Instruction::*, *};

    #[test]
    fn targets_count_in_words_from_the_instruction() {
        let at_1000 = |word: u32| decode(1000, &word.to_le_bytes()).map(|(found, _)| found);
        assert_eq!(at_1000(0x1400_0002), Some(Jump(1008)));
        assert_eq!(at_1000(0x97ff_ffff), Some(Call(996)));
        assert_eq!(at_1000(0xd503_201f), Some(Nop));
        assert_eq!(at_1000(0xd420_0080), None);
        assert_eq!(decode(1000, &NOP[..3]), None);
    }

    #[test]
    fn a_veneer_leads_to_a_page_and_an_offset() {
        let (add_0x123, branch) = (0x9104_8e10, 0xd61f_0200);
        let from_0x9abc = |adrp| veneer_target(0x9abc, [adrp, add_0x123, branch]);
        assert_eq!(from_0x9abc(0xb000_0030), Some(0xe123));
        assert_eq!(from_0x9abc(0xf0ff_fff0), Some(0x8123));
        // Into another register.
        assert_eq!(from_0x9abc(0xb000_0031), None);
    }

    #[test]
    fn only_a_breakpoint_is_undone() {
        let probe = Displaced {
            original: [1, 2, 3, 4, 0],
            detour: 0,
        };
        let (mut probed, mut other) = (BREAKPOINT, NOP);
        undo_probe(&probe, 0, &mut probed);
        undo_probe(&probe, 0, &mut other);
        assert_eq!((probed, other), ([1, 2, 3, 4], NOP));
    }
}
