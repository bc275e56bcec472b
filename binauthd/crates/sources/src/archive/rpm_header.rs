//! An .rpm's header: an index of tags, then their values.

use std::io::Read;

use anyhow::ensure;

use super::stream::Exactly;

pub(super) struct Header {
    index: Vec<u8>,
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
        Ok(Self { index, values })
    }

    /// The bytes between a signature header and the header after it.
    pub(super) fn padding(&self) -> u64 {
        (self.values.len().next_multiple_of(8) - self.values.len()) as u64
    }

    pub(super) fn text(&self, tag: u32) -> Option<String> {
        let text = self.value(tag)?.split(|&byte| byte == 0).next()?;
        Some(String::from_utf8_lossy(text).into())
    }

    pub(super) fn number(&self, tag: u32) -> Option<u32> {
        Some(u32::from_be_bytes(*self.value(tag)?.first_chunk()?))
    }

    /// An index entry is a tag, a type, an offset and a count.
    fn value(&self, tag: u32) -> Option<&[u8]> {
        let entries = self.index.as_chunks::<4>().0.as_chunks::<4>().0;
        let entry = entries.iter().find(|entry| entry[0] == tag.to_be_bytes())?;
        self.values.get(u32::from_be_bytes(entry[2]) as usize..)
    }
}
