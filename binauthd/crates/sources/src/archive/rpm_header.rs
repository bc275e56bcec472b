//! An .rpm's header: an index of tags, then their values.

use std::{collections::HashMap, io::Read};

use anyhow::ensure;

use super::stream::Exactly;

pub(super) struct Header {
    /// By tag: a type, an offset and a count.
    index: HashMap<u32, [usize; 3]>,
    values: Vec<u8>,
}

impl Header {
    const MAGIC: [u8; 4] = [0x8e, 0xad, 0xe8, 1];
    /// rpm's own limits.
    const MAX_TAGS: u32 = 0xffff;
    const MAX_VALUES: u32 = 256 << 20;

    pub(super) fn read(mut file: impl Read) -> anyhow::Result<Self> {
        let mut intro = [[0; 4]; 4];
        file.read_exact(intro.as_flattened_mut())?;
        ensure!(intro[0] == Self::MAGIC, "its header is damaged");
        let [_, _, tags, size] = intro.map(u32::from_be_bytes);
        ensure!(
            tags <= Self::MAX_TAGS && size <= Self::MAX_VALUES,
            "its header exceeds 256 MiB"
        );
        let (mut index, mut values) = (Vec::new(), Vec::new());
        Exactly::new(&mut file, u64::from(tags) * 16).read_to_end(&mut index)?;
        Exactly::new(&mut file, size.into()).read_to_end(&mut values)?;
        let entries = index.as_chunks::<4>().0.as_chunks::<4>().0.iter();
        // Backwards, so that the first of a repeated tag counts.
        let index = entries.rev().map(|entry| {
            let [tag, rest @ ..] = entry.map(u32::from_be_bytes);
            (tag, rest.map(|number| number as usize))
        });
        Ok(Self {
            index: index.collect(),
            values,
        })
    }

    /// The bytes between a signature header and the header after it.
    pub(super) fn padding(&self) -> u64 {
        (self.values.len().next_multiple_of(8) - self.values.len()) as u64
    }

    pub(super) fn text(&self, tag: u32) -> Option<String> {
        Some(String::from_utf8_lossy(self.texts(tag).next()?).into())
    }

    pub(super) fn texts(&self, tag: u32) -> impl Iterator<Item = &[u8]> {
        let (_, count, values) = self.entry(tag).unwrap_or_default();
        values.split(|&byte| byte == 0).take(count)
    }

    pub(super) fn number(&self, tag: u32) -> Option<u32> {
        self.number_at(tag, 0)?.try_into().ok()
    }

    pub(super) fn number_at(&self, tag: u32, index: usize) -> Option<u64> {
        let (kind, count, values) = self.entry(tag)?;
        // The types 2 to 5 are numbers of 1 to 8 bytes.
        let width = (index < count && (2..=5).contains(&kind)).then(|| 1 << (kind - 2))?;
        let bytes = values.chunks_exact(width).nth(index)?.iter();
        Some(bytes.fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }

    /// A tag's type and count, and the bytes from its first value on.
    fn entry(&self, tag: u32) -> Option<(usize, usize, &[u8])> {
        let [kind, offset, count] = *self.index.get(&tag)?;
        Some((kind, count, self.values.get(offset..)?))
    }
}
