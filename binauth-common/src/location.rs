//! A file's location: its filesystem and its path from that filesystem's root, as a keyed hash.

use bytemuck::{Pod, Zeroable};

use crate::steps;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Location(pub u64, pub u64);

// The constants cannot be met by chance or by choice: real locations are 128-bit keyed hashes.
impl Location {
    /// Of a file that has no place, such as a memfd. No rule names it.
    pub const NOWHERE: Self = Self(0, 0);
    /// Of the rules that hold at every location.
    pub const ANYWHERE: Self = Self(1, 0);
    /// Stands for all any-location records of unknown size when screening.
    pub const ANY_SIZE: Self = Self(2, 0);

    /// Stands for all any-location records of this size when screening.
    #[inline(always)]
    pub const fn sized(size: u64) -> Self {
        Self(3, size)
    }

    /// Of the rules that hold at every location in profiles where location does not count.
    pub const ROAMING: Self = Self(4, 0);
    /// Of a module that comes as a buffer.
    pub const MODULE: Self = Self(6, 0);
    /// Of a kernel that does.
    pub const KERNEL: Self = Self(6, 1);
    /// Of the rules for the code of all images, which may run from a container's volumes.
    pub const ALL_IMAGES: Self = Self(9, 0);
    /// Stands for the filesystem in the location of a file within any image.
    pub const IMAGE_DEVICE: u32 = u32::MAX;

    /// Of the rules that hold anywhere on the overlay of one image's containers.
    #[inline(always)]
    pub const fn image(key: u64) -> Self {
        Self(8, key)
    }

    #[inline(always)]
    pub const fn is_an_image(self) -> bool {
        self.0 == Self::image(0).0
    }

    /// Stands for the [`Self::ROAMING`] records of this size when screening.
    #[inline(always)]
    pub const fn roaming_sized(size: u64) -> Self {
        Self(5, size)
    }

    /// Stands for the pinned files whose names have this length and these first eight bytes.
    #[inline(always)]
    pub const fn named(length: u32, start: u64) -> Self {
        Self((length as u64) << 8 | 7, start)
    }

    /// The location of the file reached from the root of `device` through `names`.
    pub fn of<'a>(
        key: [u64; 2],
        device: u32,
        names: impl DoubleEndedIterator<Item = &'a [u8]>,
    ) -> Self {
        let mut hasher = LocationHasher::new(key);
        for name in names.rev() {
            hasher.absorb(name.len() as u64);
            let (words, rest) = name.as_chunks();
            for &word in words {
                hasher.absorb(u64::from_le_bytes(word));
            }
            if !rest.is_empty() {
                hasher.absorb(
                    rest.iter()
                        .rfold(0, |word, &byte| word << 8 | u64::from(byte)),
                );
            }
        }
        hasher.finish(device)
    }
}

/// SipHash-2-4 with 128 bits of output, fed whole words so that BPF can run it in steps.
///
/// The message is, from the file up to the root, each name's length and then its bytes padded with
/// zeros to a word; and last the device.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct LocationHasher {
    lanes: [u64; 4],
    bytes: u64,
}

impl LocationHasher {
    #[inline(always)]
    pub fn new([low, high]: [u64; 2]) -> Self {
        Self {
            lanes: [
                low ^ u64::from_be_bytes(*b"somepseu"),
                high ^ u64::from_be_bytes(*b"dorandom") ^ 0xee,
                low ^ u64::from_be_bytes(*b"lygenera"),
                high ^ u64::from_be_bytes(*b"tedbytes"),
            ],
            bytes: 0,
        }
    }

    #[inline(always)]
    pub fn absorb(&mut self, word: u64) {
        self.lanes[3] ^= word;
        // Not a call, for which the walk has no stack to spare.
        self.lanes = round(round(self.lanes));
        self.lanes[0] ^= word;
        self.bytes = self.bytes.wrapping_add(8);
    }

    #[inline(always)]
    pub fn finish(&mut self, device: u32) -> Location {
        let (mut first, length) = (0, self.bytes.wrapping_add(8) << 56);
        // Absorbs two more words, and squeezes out two with four rounds each.
        for step in steps(6) {
            let word = match step {
                0 => device.into(),
                1 => length,
                _ => 0,
            };
            if step == 2 {
                self.lanes[2] ^= 0xee;
            } else if step == 4 {
                first = self.output();
                self.lanes[1] ^= 0xdd;
            }
            self.absorb(word);
        }
        Location(first, self.output())
    }

    #[inline(always)]
    fn output(&self) -> u64 {
        let [a, b, c, d] = self.lanes;
        a ^ b ^ c ^ d
    }
}

#[inline(always)]
fn round([a, b, c, d]: [u64; 4]) -> [u64; 4] {
    let (a, c) = (a.wrapping_add(b), c.wrapping_add(d));
    let (b, d) = (b.rotate_left(13) ^ a, d.rotate_left(16) ^ c);
    let (a, c) = (a.rotate_left(32).wrapping_add(d), c.wrapping_add(b));
    [
        a,
        b.rotate_left(17) ^ c,
        c.rotate_left(32),
        d.rotate_left(21) ^ a,
    ]
}

#[cfg(test)]
mod tests {
    use core::hash::Hasher;

    use proptest::prelude::*;
    use siphasher::sip128::{Hasher128, SipHasher24};

    use super::*;

    fn of(device: u32, path: &str) -> Location {
        Location::of([7, 9], device, path.split('/').map(str::as_bytes))
    }

    #[test]
    fn every_part_of_a_place_counts() {
        assert_eq!(of(1, "usr/bin/ls"), of(1, "usr/bin/ls"));
        for other in [
            of(2, "usr/bin/ls"),
            of(1, "bin/usr/ls"),
            of(1, "usr/binls"),
            of(1, "bin/ls"),
        ] {
            assert_ne!(of(1, "usr/bin/ls"), other);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn is_siphash(key: [u64; 2], words: Vec<u64>, device: u32) {
            let mut ours = LocationHasher::new(key);
            let mut reference = SipHasher24::new_with_keys(key[0], key[1]);
            for &word in &words {
                ours.absorb(word);
                reference.write(&word.to_le_bytes());
            }
            reference.write(&u64::from(device).to_le_bytes());
            let expected = reference.finish128();
            prop_assert_eq!(ours.finish(device), Location(expected.h1, expected.h2));
        }
    }
}
