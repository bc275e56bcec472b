//! The compiled hooks, as bytes that suit one kernel.

use binauth_common::{
    layout::{Layout, PLACEHOLDER},
    profile::Features,
};

macro_rules! object {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name))
    };
}

/// An ELF object. Its code is aligned, so each instruction is one of these words: a byte of opcode, a
/// byte of registers, an offset of 16 bits and a constant of 32.
pub(crate) struct Image(Vec<u64>);

const MOVE: u8 = 0xb7;
const ADD: u8 = 0x07;
const CALL: u8 = 0x85;
/// Makes a call of a helper one of the kernel function whose ID is the constant.
const KERNEL_FUNCTION: u64 = 0x2000;

impl Image {
    /// Takes the smallest build that serves, and fills in its placeholders.
    pub(crate) fn new(features: Features, layout: &Layout) -> Self {
        let needs_all = features.has_any(Features::ON_REQUEST);
        let object: &[u8] = match (needs_all, layout.allows_direct()) {
            (true, true) => object!("full-direct.o"),
            (true, false) => object!("full.o"),
            (false, true) => object!("lean-direct.o"),
            (false, false) => object!("lean.o"),
        };
        let values: &[u32] = bytemuck::cast_slice(std::slice::from_ref(layout));
        let mut words: Vec<u64> = bytemuck::pod_collect_to_vec(object);
        for word in &mut words {
            let index = ((*word >> 32) as u32).wrapping_sub(PLACEHOLDER);
            if let Some(&value) = values.get(index as usize) {
                let filled = u64::from(value) << 32 | *word & 0xffff_ffff;
                match *word as u8 {
                    MOVE | ADD => *word = filled,
                    CALL => *word = filled | KERNEL_FUNCTION,
                    _ => {}
                }
            }
        }
        Self(words)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use goblin::elf::{Elf, section_header::SHF_EXECINSTR};

    use super::*;

    /// Each of the four builds, for a kernel in which everything has this value.
    fn images(value: u32) -> impl Iterator<Item = Image> {
        let layout = move |is_direct: bool| {
            Layout::resolve(|name| (is_direct || !name.starts_with("ID of")).then_some(value))
        };
        [Features::NONE, Features::SEAL]
            .into_iter()
            .flat_map(move |features| {
                [false, true].map(|is_direct| Image::new(features, &layout(is_direct)))
            })
    }

    fn code(image: &Image) -> Vec<u64> {
        let sections = Elf::parse(image.bytes()).unwrap().section_headers;
        let code = sections
            .iter()
            .filter(|section| section.sh_flags & u64::from(SHF_EXECINSTR) != 0);
        code.flat_map(|section| image.bytes()[section.file_range().unwrap()].chunks_exact(8))
            .map(bytemuck::pod_read_unaligned)
            .collect()
    }

    #[test]
    fn every_placeholder_is_filled_and_only_code_changes() {
        let differences = |a: &[u64], b: &[u64]| a.iter().zip(b).filter(|(a, b)| a != b).count();
        for (one, other) in images(8).zip(images(16)) {
            let in_code = differences(&code(&one), &code(&other));
            assert!(in_code > 300, "{in_code}");
            assert_eq!(differences(&one.0, &other.0), in_code);
            let is_placeholder = |word: &u64| word >> 44 == u64::from(PLACEHOLDER >> 12);
            assert!(!code(&one).iter().any(is_placeholder));
        }
    }

    #[test]
    fn only_the_direct_builds_call_kernel_functions() {
        let is_such_a_call = |word: &u64| word & 0xffff == KERNEL_FUNCTION | u64::from(CALL);
        let calls = images(8).map(|image| code(&image).iter().any(is_such_a_call));
        assert_eq!(Vec::from_iter(calls), [false, true, false, true]);
    }

    /// Only the fetching form of an atomic add is a barrier on every architecture.
    #[test]
    fn every_atomic_instruction_fetches() {
        const ATOMIC_64: u8 = 0xdb;
        const FETCH_ADD: u64 = 1;
        for image in images(8) {
            let mut atomics = code(&image);
            atomics.retain(|&instruction| instruction as u8 == ATOMIC_64);
            assert!(atomics.len() >= 8, "the barriers are gone");
            assert!(
                atomics
                    .iter()
                    .all(|instruction| instruction >> 32 == FETCH_ADD)
            );
        }
    }
}
