//! Reads structure layouts from the kernel's BTF, which aya keeps to itself.

use std::{ffi::CStr, fs};

use binauth_common::layout::Layout;

use super::KernelError;

const PATH: &str = "/sys/kernel/btf/vmlinux";

mod kind {
    pub(super) const STRUCT: u32 = 4;
    pub(super) const UNION: u32 = 5;
    pub(super) const TYPEDEF: u32 = 8;
    pub(super) const RESTRICT: u32 = 11;
    pub(super) const FUNCTION: u32 = 12;
    pub(super) const TYPE_TAG: u32 = 18;
}

/// Deeper than the kernel nests anonymous members and type aliases.
const MAX_NESTING: u32 = 16;

/// How this kernel differs from others, as far as the hooks care.
pub(crate) struct Shape {
    pub(super) layout: Layout,
    /// `inode_setattr` takes the mount's ID map as its first argument.
    pub(super) setattr_has_idmap: bool,
}

impl Shape {
    pub(crate) fn read() -> Result<Self, KernelError> {
        let bytes = fs::read(PATH).map_err(|error| KernelError::Btf(format!("{PATH}: {error}")))?;
        let btf =
            Btf::parse(&bytes).ok_or_else(|| KernelError::Btf(format!("{PATH} is malformed")))?;
        let lacks = |what| KernelError::Btf(format!("the kernel has no {what}"));
        btf.parameter_count("bpf_ima_file_hash")
            .ok_or_else(|| lacks("bpf_ima_file_hash"))?;
        Ok(Self {
            setattr_has_idmap: btf
                .parameter_count("bpf_lsm_inode_setattr")
                .ok_or_else(|| lacks("BPF-LSM hooks"))?
                == 3,
            layout: Layout::resolve(|path| btf.offset_of(path)).map_err(lacks)?,
        })
    }
}

#[derive(Clone, Copy)]
struct Type<'a> {
    name: u32,
    info: u32,
    /// For aliases and functions, the type referred to.
    target: u32,
    items: &'a [u8],
}

impl Type<'_> {
    fn kind(&self) -> u32 {
        self.info >> 24 & 0x1f
    }

    fn item_count(&self) -> usize {
        (self.info & 0xffff) as usize
    }
}

struct Btf<'a> {
    /// Type N is at index N - 1.
    types: Vec<Type<'a>>,
    structs: Vec<Type<'a>>,
    strings: &'a [u8],
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(index * 4..)?.first_chunk()?))
}

impl<'a> Btf<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        bytes.starts_with(&0xeb9f_u16.to_ne_bytes()).then_some(())?;
        let body = bytes.get(word(bytes, 1)? as usize..)?;
        let section = |index| {
            body.get(word(bytes, index)? as usize..)?
                .get(..word(bytes, index + 1)? as usize)
        };
        let (mut rest, strings) = (section(2)?, section(4)?);
        let mut types = Vec::with_capacity(rest.len() / 12);
        while !rest.is_empty() {
            let mut entry = Type {
                name: word(rest, 0)?,
                info: word(rest, 1)?,
                target: word(rest, 2)?,
                items: &[],
            };
            let length = match entry.kind() {
                1 | 14 | 17 => 4,
                3 => 12,
                6 | 13 => 8 * entry.item_count(),
                4 | 5 | 15 | 19 => 12 * entry.item_count(),
                2 | 7..=12 | 16 | 18 => 0,
                _ => return None,
            };
            (entry.items, rest) = rest.get(12..)?.split_at_checked(length)?;
            types.push(entry);
        }
        let structs = types
            .iter()
            .filter(|entry| entry.kind() == kind::STRUCT)
            .copied()
            .collect();
        Some(Self {
            types,
            structs,
            strings,
        })
    }

    fn is_named(&self, offset: u32, name: &str) -> bool {
        let text = self.strings.get(offset as usize..).unwrap_or_default();
        // The first test settles nearly every call.
        text.get(name.len()) == Some(&0)
            && CStr::from_bytes_until_nul(text).is_ok_and(|text| text.to_bytes() == name.as_bytes())
    }

    /// The type with this ID, seen through typedefs and qualifiers.
    fn resolve(&self, mut id: u32) -> Option<Type<'a>> {
        (0..MAX_NESTING).find_map(|_| {
            let entry = self.types.get(id.checked_sub(1)? as usize)?;
            let is_alias = matches!(
                entry.kind(),
                kind::TYPEDEF..=kind::RESTRICT | kind::TYPE_TAG
            );
            id = entry.target;
            (!is_alias).then_some(*entry)
        })
    }

    fn parameter_count(&self, function: &str) -> Option<usize> {
        let is_it = |entry: &&Type<'_>| {
            entry.kind() == kind::FUNCTION && self.is_named(entry.name, function)
        };
        Some(
            self.resolve(self.types.iter().find(is_it)?.target)?
                .item_count(),
        )
    }

    /// The byte offset of `struct.member.member`.
    fn offset_of(&self, path: &str) -> Option<u32> {
        let (name, members) = path.split_once('.')?;
        self.structs
            .iter()
            .filter(|entry| self.is_named(entry.name, name))
            .find_map(|&outer| {
                let (bits, _) =
                    members
                        .split('.')
                        .try_fold((0u32, outer), |(bits, within), member| {
                            let (offset, inner) = self.member(within, member, MAX_NESTING)?;
                            Some((bits.checked_add(offset)?, inner))
                        })?;
                Some(bits / 8)
            })
    }

    /// A member's bit offset and type, looking inside anonymous structures and unions.
    fn member(&self, within: Type<'a>, name: &str, depth: u32) -> Option<(u32, Type<'a>)> {
        matches!(within.kind(), kind::STRUCT | kind::UNION).then_some(())?;
        within.items.chunks_exact(12).find_map(|member| {
            // With this flag the top byte is a bit field's width.
            let mask = if within.info >> 31 == 1 {
                0xff_ffff
            } else {
                u32::MAX
            };
            let (member_name, offset) = (word(member, 0)?, word(member, 2)? & mask);
            if member_name == 0 {
                let (inner, found) =
                    self.member(self.resolve(word(member, 1)?)?, name, depth.checked_sub(1)?)?;
                Some((offset.checked_add(inner)?, found))
            } else {
                self.is_named(member_name, name)
                    .then(|| Some((offset, self.resolve(word(member, 1)?)?)))?
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// `typedef struct { int x; } t; struct s { int a; union { t b; }; };`, with `b` at byte 8.
    fn sample() -> Vec<u8> {
        let strings = b"\0s\0a\0b\0x\0";
        let types: [&[u32]; 5] = [
            &[0, 1 << 24, 4, 32],
            &[0, 4 << 24 | 1, 8, 7, 1, 32],
            &[0, 8 << 24, 2],
            &[0, 5 << 24 | 1, 8, 5, 3, 0],
            &[1, 4 << 24 | 2, 16, 3, 1, 0, 0, 4, 64],
        ];
        let length = 4 * types.concat().len() as u32;
        let header = [0x0001_eb9f, 24, 0, length, length, strings.len() as u32];
        [
            bytemuck::cast_slice(&header),
            bytemuck::cast_slice(&types.concat()),
            &strings[..],
        ]
        .concat()
    }

    #[test]
    fn finds_members_through_unions_and_typedefs() {
        let bytes = sample();
        let btf = Btf::parse(&bytes).unwrap();
        let offsets =
            ["s.a", "s.b", "s.b.x", "s.x", "s.a.x", "a.a"].map(|path| btf.offset_of(path));
        assert_eq!(offsets, [Some(0), Some(8), Some(12), None, None, None]);
    }

    proptest! {
        #![proptest_config(seeded(1024))]

        #[test]
        fn damage_never_invents_a_name(index: prop::sample::Index, byte in 0..32u8) {
            let mut bytes = sample();
            *index.get_mut(&mut bytes) = byte;
            prop_assert_eq!(Btf::parse(&bytes).and_then(|btf| btf.offset_of("s.b.absent")), None);
        }
    }
}
