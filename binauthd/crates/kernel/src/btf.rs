//! Reads structure layouts from the kernel's BTF, which aya keeps to itself.

use std::{collections::HashMap, ffi::CStr};

const MAGIC: u16 = 0xeb9f;

mod kind {
    pub(crate) const POINTER: u32 = 2;
    pub(crate) const ARRAY: u32 = 3;
    pub(crate) const STRUCT: u32 = 4;
    pub(crate) const UNION: u32 = 5;
    pub(crate) const ENUM: u32 = 6;
    pub(crate) const TYPEDEF: u32 = 8;
    pub(crate) const RESTRICT: u32 = 11;
    pub(crate) const FUNCTION: u32 = 12;
    pub(crate) const TYPE_TAG: u32 = 18;
}

/// Deeper than the kernel nests anonymous members and type aliases.
const MAX_NESTING: u32 = 16;

#[derive(Clone, Copy)]
struct Type<'a> {
    name: u32,
    info: u32,
    /// For aliases and functions, the type referred to. For numbers and structures, the size.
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

#[derive(Clone, Copy)]
pub(crate) struct Function {
    pub(crate) id: u32,
    pub(crate) parameters: usize,
}

#[derive(Default)]
pub(crate) struct Btf<'a> {
    /// Type N is at index N - 1.
    types: Vec<Type<'a>>,
    structs: HashMap<&'a [u8], Vec<Type<'a>>>,
    enumerators: HashMap<&'a [u8], u32>,
    strings: &'a [u8],
    /// A module's strings and types are numbered on from the kernel's.
    module_strings: &'a [u8],
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(index * 4..)?.first_chunk()?))
}

/// The BTF in a kernel or a module, which may have no ELF header to say where it is.
pub(crate) fn find_in(image: &[u8]) -> Option<&[u8]> {
    let magic = [&MAGIC.to_ne_bytes()[..], &[1, 0]].concat();
    let mut starts = memchr::memmem::find_iter(image, &magic).map(|start| &image[start..]);
    starts.find(|bytes| {
        let mut btf = Btf::default();
        btf.add(bytes).is_some() && !btf.structs.is_empty()
    })
}

impl<'a> Btf<'a> {
    /// Takes the kernel's BTF, and then that of one module.
    pub(crate) fn add(&mut self, bytes: &'a [u8]) -> Option<()> {
        bytes.starts_with(&MAGIC.to_ne_bytes()).then_some(())?;
        let body = bytes.get(word(bytes, 1)? as usize..)?;
        let section = |index| {
            body.get(word(bytes, index)? as usize..)?
                .get(..word(bytes, index + 1)? as usize)
        };
        let (mut rest, strings) = (section(2)?, section(4)?);
        if self.strings.is_empty() {
            self.strings = strings;
        } else {
            self.module_strings = strings;
        }
        self.types.reserve(rest.len() / 12);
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
            self.types.push(entry);
            match entry.kind() {
                kind::STRUCT => self
                    .structs
                    .entry(self.name(entry.name))
                    .or_default()
                    .push(entry),
                kind::ENUM => {
                    for item in entry.items.chunks_exact(8) {
                        // Most of the kernel's types are never looked up, and indexing them all
                        // would slow the boot.
                        let start = self.text_from(word(item, 0)?).first_chunk();
                        if matches!(
                            start,
                            Some(
                                b"BPF_"
                                    | b"READ"
                                    | b"LOAD"
                                    | b"LOCK"
                                    | b"OVL_"
                                    | b"MOD_"
                                    | b"MODU"
                                    | b"FTRA"
                            )
                        ) {
                            self.enumerators
                                .insert(self.name(word(item, 0)?), word(item, 1)?);
                        }
                    }
                }
                _ => {}
            }
        }
        Some(())
    }

    fn text_from(&self, offset: u32) -> &'a [u8] {
        let text = match (offset as usize).checked_sub(self.strings.len()) {
            Some(offset) => self.module_strings.get(offset..),
            None => self.strings.get(offset as usize..),
        };
        text.unwrap_or_default()
    }

    fn name(&self, offset: u32) -> &'a [u8] {
        CStr::from_bytes_until_nul(self.text_from(offset)).map_or(&[], CStr::to_bytes)
    }

    fn is_named(&self, offset: u32, name: &str) -> bool {
        // Comparing the length first settles nearly every call.
        self.text_from(offset).get(name.len()) == Some(&0) && self.name(offset) == name.as_bytes()
    }

    pub(crate) fn enumerator(&self, name: &str) -> Option<u32> {
        self.enumerators.get(name.as_bytes()).copied()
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

    pub(crate) fn functions<const N: usize>(&self, names: [&str; N]) -> [Option<Function>; N] {
        let mut found = [None; N];
        for (id, entry) in (1..).zip(&self.types) {
            if entry.kind() == kind::FUNCTION
                && let Some(index) = names
                    .iter()
                    .position(|name| self.is_named(entry.name, name))
            {
                found[index] = self.resolve(entry.target).map(|prototype| Function {
                    id,
                    parameters: prototype.item_count(),
                });
            }
        }
        found
    }

    /// BTF in which the LSM hooks keep their numbers and names, and every other type is blank. aya
    /// needs only those numbers, and parsing and searching the whole for them slows the boot.
    pub(crate) fn only_hooks(&self) -> Vec<u8> {
        self.only_functions(|name| name.starts_with(b"bpf_lsm_"))
    }

    /// Likewise for any functions. `is_kept` gets a name, its NUL and whatever follows.
    pub(crate) fn only_functions(&self, is_kept: impl Fn(&[u8]) -> bool) -> Vec<u8> {
        let (mut types, mut strings, mut needed) = (Vec::new(), vec![0], 0);
        for entry in &self.types {
            if entry.kind() == kind::FUNCTION && is_kept(self.text_from(entry.name)) {
                types.push([strings.len() as u32, kind::FUNCTION << 24, 0]);
                strings.extend([self.name(entry.name), b"\0"].concat());
                needed = types.len();
            } else {
                types.push([0, kind::POINTER << 24, 0]);
            }
        }
        let types: &[u8] = bytemuck::cast_slice(&types[..needed]);
        let (start, length) = (types.len() as u32, strings.len() as u32);
        let magic: u32 = bytemuck::cast([MAGIC, u16::from_ne_bytes([1, 0])]);
        let header = [magic, 24, 0, start, start, length];
        [bytemuck::cast_slice(&header), types, &strings].concat()
    }

    pub(crate) fn size_of(&self, name: &str) -> Option<u32> {
        Some(self.structs.get(name.as_bytes())?.first()?.target)
    }

    /// The bit offset of `struct.member.member`, where a member may have an `[index]`.
    pub(crate) fn bit_offset_of(&self, path: &str) -> Option<u32> {
        let (name, members) = path.split_once('.')?;
        let descend = |(bits, within): (u32, Type<'a>), member| {
            let (offset, inner) = self.member_or_element(within, member)?;
            Some((bits.checked_add(offset)?, inner))
        };
        let mut candidates = self.structs.get(name.as_bytes())?.iter();
        candidates.find_map(|&outer| Some(members.split('.').try_fold((0, outer), descend)?.0))
    }

    fn member_or_element(&self, within: Type<'a>, name: &str) -> Option<(u32, Type<'a>)> {
        let Some((name, index)) = name.strip_suffix(']').and_then(|it| it.split_once('[')) else {
            return self.member(within, name, MAX_NESTING);
        };
        let (start, array) = self.member(within, name, MAX_NESTING)?;
        (array.kind() == kind::ARRAY).then_some(())?;
        let element = self.resolve(word(array.items, 0)?)?;
        let bits = element.target.checked_mul(8)?;
        let offset = bits.checked_mul(index.parse().ok()?)?;
        Some((start.checked_add(offset)?, element))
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
    use test_support::seeded;

    use super::*;

    /// `typedef struct { int x; } t; struct s { int a; union { t b; }; int c[3]; int d:1; };`
    fn sample() -> Vec<u8> {
        let strings = b"\0s\0a\0b\0x\0c\0d\0";
        let types: [&[u32]; 6] = [
            &[0, 1 << 24, 4, 32],
            &[0, 4 << 24 | 1, 8, 7, 1, 32],
            &[0, 8 << 24, 2],
            &[0, 5 << 24 | 1, 8, 5, 3, 0],
            &[0, 3 << 24, 0, 1, 1, 3],
            &[
                1,
                1 << 31 | 4 << 24 | 4,
                32,
                3,
                1,
                0,
                0,
                4,
                64,
                9,
                5,
                128,
                11,
                1,
                1 << 24 | 229,
            ],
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

    fn parse(bytes: &[u8]) -> Option<Btf<'_>> {
        let mut btf = Btf::default();
        btf.add(bytes).map(|()| btf)
    }

    #[test]
    fn finds_members_through_unions_and_typedefs() {
        let bytes = sample();
        let btf = parse(&bytes).unwrap();
        let offsets =
            ["s.a", "s.b", "s.b.x", "s.x", "s.a.x", "a.a"].map(|path| btf.bit_offset_of(path));
        assert_eq!(offsets, [Some(0), Some(64), Some(96), None, None, None]);
    }

    #[test]
    fn finds_elements_and_bit_fields() {
        let bytes = sample();
        let btf = parse(&bytes).unwrap();
        let offsets = ["s.c[0]", "s.c[2]", "s.a[0]", "s.d"].map(|path| btf.bit_offset_of(path));
        assert_eq!(offsets, [Some(128), Some(192), None, Some(229)]);
    }

    #[test]
    fn is_found_behind_a_false_start() {
        let image = [&sample()[..20], b"code", &sample()].concat();
        assert_eq!(find_in(&image), Some(&sample()[..]));
        assert_eq!(find_in(&image[..40]), None);
    }

    proptest! {
        #![proptest_config(seeded(1024))]

        #[test]
        fn damage_never_panics(index: prop::sample::Index, byte in 0..32u8) {
            let mut bytes = sample();
            *index.get_mut(&mut bytes) = byte;
            if let Some(btf) = parse(&bytes) {
                let found = ["s.b.x", "s.c[2]", "s.d", "s.b.absent"].map(|path| btf.bit_offset_of(path));
                prop_assert_eq!(found[3], None);
            }
        }
    }
}
