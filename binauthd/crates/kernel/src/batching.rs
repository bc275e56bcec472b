//! A hash map of the kernel's that takes new keys thousands at a time. A system call for each costs
//! more than the insertion does.

use std::{io, os::fd::AsFd};

use aya::maps::{HashMap, IterableMap, Map, MapData, MapError};
use binauth_common::mix;
use bytemuck::Pod;

use crate::{
    KernelError,
    sys::{self, Plain},
};

const BPF_ANY: u64 = 0;
const MAX_BATCH: usize = 4096;

/// Only this process may write the map. Keys consist of whole words.
pub(crate) struct BatchingMap<K, V> {
    map: HashMap<MapData, Plain<K>, Plain<V>>,
    ever_inserted: Filter,
    keys: Vec<K>,
    values: Vec<V>,
}

impl<K: Pod, V: Pod> BatchingMap<K, V> {
    /// For an empty map.
    pub(crate) fn new(map: Map, capacity: usize) -> Result<Self, KernelError> {
        Ok(Self {
            map: map.try_into()?,
            ever_inserted: Filter::new(capacity),
            keys: Vec::new(),
            values: Vec::new(),
        })
    }

    /// Inserts `new`, or merges it into the value that is there. Says whether the key was new. The
    /// kernel may not have it until [`Self::flush`].
    pub(crate) fn upsert(
        &mut self,
        key: K,
        new: V,
        merge: impl FnOnce(V) -> V,
    ) -> Result<bool, KernelError> {
        if self.ever_inserted.add(bytemuck::cast_slice(&[key])) {
            match self.get(key) {
                Ok(old) => return self.set(key, merge(old)).map(|()| false),
                Err(KernelError::Map(MapError::KeyNotFound)) => {}
                Err(error) => return Err(error),
            }
        }
        self.keys.push(key);
        self.values.push(new);
        if self.keys.len() == MAX_BATCH {
            self.flush()?;
        }
        Ok(true)
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        if !self.keys.is_empty() {
            sys::update_all(self.map.map().fd().as_fd(), &self.keys, &self.values)?;
            self.keys.clear();
            self.values.clear();
        }
        Ok(())
    }

    pub(crate) fn get(&mut self, key: K) -> Result<V, KernelError> {
        self.flush()?;
        Ok(self.map.get(&Plain(key), 0)?.0)
    }

    /// For a key that [`Self::get`] has found.
    pub(crate) fn set(&mut self, key: K, value: V) -> Result<(), KernelError> {
        Ok(self.map.insert(Plain(key), Plain(value), BPF_ANY)?)
    }

    /// Likewise.
    pub(crate) fn remove(&mut self, key: K) -> Result<(), KernelError> {
        Ok(self.map.remove(&Plain(key))?)
    }
}

/// A Bloom filter with one bit for a key.
struct Filter(Vec<u8>);

impl Filter {
    fn new(capacity: usize) -> Self {
        Self(vec![0; capacity.max(1)])
    }

    /// Says whether the key may have been added before.
    fn add(&mut self, key: &[u64]) -> bool {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let hash = key.iter().fold(0, |hash, &word| mix(hash, word, ODD));
        let (index, bit) = ((hash >> 3) as usize % self.0.len(), 1 << (hash & 7));
        let was_set = self.0[index] & bit != 0;
        self.0[index] |= bit;
        was_set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_filter_forgets_no_key_and_mistakes_few() {
        let mut filter = Filter::new(4096);
        let mut known = || {
            (0..4096)
                .filter(|&number| filter.add(&[2, number, 0]))
                .count()
        };
        let (at_first, later) = (known(), known());
        assert!(at_first < 4096 / 10, "{at_first}");
        assert_eq!(later, 4096);
    }
}
