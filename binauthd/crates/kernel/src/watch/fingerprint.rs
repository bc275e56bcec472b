//! Stands in for a copy of memory at a twentieth of its size, and still tells which byte changed.
//!
//! A block is a table of rows. Each row has a keyed hash, which finds the row that changed, and
//! each column has its parity, which finds the byte.

use bytemuck::{Pod, Zeroable};

use super::view::number;

pub(super) const ROW: usize = 256;
const ROWS: usize = 64;
pub(super) const BLOCK: usize = ROW * ROWS;

type Row = [u8; ROW];

/// Random and secret, so that nobody can prepare a change that keeps a row's hash.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Key([[u64; 2]; ROW / 16]);

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Fingerprint {
    hashes: [u64; ROWS],
    parity: Row,
}

/// NH, the inner hash of UMAC. SHA-256 would take most of the watch's allowance of CPU time.
fn hash(key: &Key, row: &Row) -> u64 {
    let mut sum = 0u128;
    // Four at a time, which the compiler does not do by itself.
    for (pairs, keys) in row.as_chunks::<64>().0.iter().zip(key.0.as_chunks::<4>().0) {
        for (pair, key) in pairs.as_chunks::<16>().0.iter().zip(keys) {
            let [left, right]: [u64; 2] = bytemuck::cast(*pair);
            let factor = |word: u64, key| u128::from(word.wrapping_add(key));
            sum = sum.wrapping_add(factor(left, key[0]) * factor(right, key[1]));
        }
    }
    sum as u64 ^ (sum >> 64) as u64
}

fn parity(rows: &[Row]) -> Row {
    let mut parity = [0u64; ROW / 8];
    for row in rows {
        let words: [u64; ROW / 8] = bytemuck::cast(*row);
        parity
            .iter_mut()
            .zip(words)
            .for_each(|(sum, word)| *sum ^= word);
    }
    bytemuck::cast(parity)
}

impl Fingerprint {
    /// `block` has whole rows, and at most [`BLOCK`] bytes.
    pub(super) fn of(key: &Key, block: &[u8]) -> Self {
        let rows = block.as_chunks().0;
        let mut hashes = [0; ROWS];
        for (slot, row) in hashes.iter_mut().zip(rows) {
            *slot = hash(key, row);
        }
        let parity = parity(rows);
        Self { hashes, parity }
    }

    pub(super) fn fits(&self, key: &Key, block: &[u8]) -> bool {
        let mut rows = block.as_chunks().0.iter().zip(&self.hashes);
        rows.all(|(row, &expected)| hash(key, row) == expected)
    }

    /// For each run of changed rows, where the change starts and the word that is there now. Where
    /// changes are too tangled to tell apart, that is the start of the row.
    pub(super) fn changes(&self, key: &Key, block: &[u8]) -> Vec<(usize, u64)> {
        let rows = block.as_chunks().0;
        let mut flips = parity(rows);
        flips
            .iter_mut()
            .zip(self.parity)
            .for_each(|(now, then)| *now ^= then);
        let (mut changes, mut is_in_run) = (Vec::new(), false);
        for (index, (row, expected)) in rows.iter().zip(self.hashes).enumerate() {
            let has_changed = hash(key, row) != expected;
            let column = has_changed.then(|| first_column(key, row, expected, &flips));
            match column {
                Some(None | Some(0)) if is_in_run => {}
                Some(column) => {
                    let offset = index * ROW + column.unwrap_or(0);
                    changes.push((offset, number(block, offset as u64)));
                }
                None => {}
            }
            is_in_run = has_changed;
        }
        changes
    }
}

/// Looks for the stretch of flipped columns whose undoing gives the row its hash back.
fn first_column(key: &Key, row: &Row, expected: u64, flips: &Row) -> Option<usize> {
    let columns: Vec<_> = (0..ROW).filter(|&column| flips[column] != 0).collect();
    (0..columns.len()).find_map(|first| {
        let mut restored = *row;
        let is_restored = columns[first..].iter().any(|&column| {
            restored[column] ^= flips[column];
            hash(key, &restored) == expected
        });
        is_restored.then_some(columns[first])
    })
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};
    use test_support::seeded;

    use super::*;
    use crate::watch::tests::fake::{key, noise};

    fn changed_at(changes: &[(usize, &[u8])]) -> Vec<usize> {
        let mut block = noise(BLOCK);
        let fingerprint = Fingerprint::of(&key(), &block);
        for (start, flips) in changes {
            let bytes = block[*start..].iter_mut().zip(*flips);
            bytes.for_each(|(byte, flip)| *byte ^= flip);
        }
        assert_eq!(fingerprint.fits(&key(), &block), changes.is_empty());
        let found = fingerprint.changes(&key(), &block);
        found.into_iter().map(|(offset, _)| offset).collect()
    }

    #[test]
    fn separate_changes_are_told_apart_and_tangled_ones_are_still_found() {
        assert!(changed_at(&[]).is_empty());
        assert_eq!(changed_at(&[(10, &[1, 2]), (300, &[4])]), [10, 300]);
        assert_eq!(changed_at(&[(266, &[1]), (1034, &[1])]), [256, 1024]);
    }

    proptest! {
        #![proptest_config(seeded(128))]

        #[test]
        fn one_change_is_found_to_the_byte(start in 0..BLOCK, flips in vec(1..=255u8, 1..24)) {
            prop_assert_eq!(changed_at(&[(start, &flips)]), [start]);
        }
    }
}
