//! The baselines and the findings of this boot. They are in a pinned map, where the seal covers
//! them and a restart keeps them.

use aya::maps::{HashMap, Map, MapData, MapError};
use binauth_common::watch::Chunk;
use serde::{Serialize, de::DeserializeOwned};

use super::view::number;
use crate::{pins, sys::Plain};

pub(super) const MAP: &str = "binauth_kept";
/// In place of a chunk's number: the entry that has the value's length, its generation and its start.
const HEAD: u64 = u64::MAX;
const HEADER: usize = size_of::<[u64; 2]>();
/// Most values fit.
const IN_HEAD: usize = size_of::<Chunk>() - HEADER;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Slot {
    HashKey,
    Symbols,
    Notes,
    Code,
    ReadOnlyData,
    InterruptTable,
    /// By [`super::modules::Module::id`], and which of its regions.
    Module(u64, u64),
}

impl Slot {
    fn number(self) -> u64 {
        match self {
            Self::HashKey => 0,
            Self::Symbols => 1,
            Self::Notes => 2,
            Self::Code => 3,
            Self::ReadOnlyData => 4,
            Self::InterruptTable => 5,
            Self::Module(id, part) => id << 4 | 8 | part,
        }
    }

    fn chunks(self, [length, generation]: [u64; 2]) -> impl Iterator<Item = [u64; 2]> {
        let count = length
            .saturating_sub(IN_HEAD as u64)
            .div_ceil(size_of::<Chunk>() as u64);
        (0..count).map(move |index| [self.number(), generation << 32 | index])
    }
}

pub(super) struct Kept(HashMap<MapData, [u64; 2], Plain<Chunk>>);

impl Kept {
    pub(super) fn open() -> Result<Self, MapError> {
        let map = MapData::from_pin(pins::watch().join(MAP))?;
        Map::HashMap(map).try_into().map(Self)
    }

    fn head(&self, slot: Slot) -> Option<[u64; 2]> {
        let head = self.0.get(&[slot.number(), HEAD], 0).ok()?;
        Some(number(&head.0, 0))
    }

    pub(super) fn has(&self, slot: Slot) -> bool {
        self.head(slot).is_some()
    }

    pub(super) fn get(&self, slot: Slot) -> Option<Vec<u8>> {
        let first = self.0.get(&[slot.number(), HEAD], 0).ok()?.0;
        let head: [u64; 2] = number(&first, 0);
        let mut bytes = Vec::with_capacity(head[0].min(1 << 24) as usize + size_of::<Chunk>());
        bytes.extend_from_slice(&first[HEADER..]);
        for key in slot.chunks(head) {
            bytes.extend_from_slice(&self.0.get(&key, 0).ok()?.0);
        }
        bytes.truncate(head[0] as usize);
        Some(bytes)
    }

    /// The head goes last, so that a crash leaves the old value.
    pub(super) fn put(&mut self, slot: Slot, bytes: &[u8]) -> Result<(), MapError> {
        let old = self.head(slot).unwrap_or_default();
        let head = [bytes.len() as u64, (old[1] + 1) % 2];
        let (start, rest) = bytes.split_at(bytes.len().min(IN_HEAD));
        let first = [bytemuck::bytes_of(&head), start].concat();
        let chunks = slot.chunks(head).zip(rest.chunks(size_of::<Chunk>()));
        for (key, part) in chunks.chain([([slot.number(), HEAD], &first[..])]) {
            let mut chunk = [0; size_of::<Chunk>()];
            chunk[..part.len()].copy_from_slice(part);
            self.0.insert(key, Plain(chunk), 0)?;
        }
        slot.chunks(old).for_each(|key| drop(self.0.remove(&key)));
        Ok(())
    }

    pub(super) fn remove(&mut self, slot: Slot) {
        let chunks = slot.chunks(self.head(slot).unwrap_or_default());
        for key in [[slot.number(), HEAD]].into_iter().chain(chunks) {
            let _ = self.0.remove(&key);
        }
    }

    pub(super) fn get_json<T: DeserializeOwned>(&self, slot: Slot) -> Option<T> {
        serde_json::from_slice(&self.get(slot)?).ok()
    }

    pub(super) fn put_json(&mut self, slot: Slot, value: &impl Serialize) -> anyhow::Result<()> {
        Ok(self.put(slot, &serde_json::to_vec(value)?)?)
    }
}
