//! SHA-256 in steps that BPF can run, for a module that comes as a buffer and not as a file.

use crate::Words;

/// The first 32 bits of the fractions of the cube roots of the first 64 primes.
static ROUND_CONSTANTS: [u32; 64] = root_fractions(3);
/// The same for the square roots of the first eight.
const START: [u32; 8] = root_fractions(2);

const fn root_fractions<const N: usize>(degree: u32) -> [u32; N] {
    let (mut fractions, mut count, mut number) = ([0; N], 0, 2u128);
    while count < N {
        let mut divisor = 2;
        while number % divisor != 0 {
            divisor += 1;
        }
        if divisor == number {
            let (mut root, mut bit) = (0u128, 1 << 36);
            while bit != 0 {
                if (root | bit).pow(degree) <= number << (32 * degree) {
                    root |= bit;
                }
                bit >>= 1;
            }
            fractions[count] = root as u32;
            count += 1;
        }
        number += 1;
    }
    fractions
}

#[repr(C)]
pub struct Sha256 {
    /// The block, and then the last sixteen words of its schedule.
    schedule: [u32; 16],
    hash: [u32; 8],
    working: [u32; 8],
    length: u64,
}

impl Sha256 {
    /// For a message of `length` bytes.
    #[inline(always)]
    pub fn new(length: u64) -> Self {
        Self {
            schedule: [0; 16],
            hash: START,
            working: START,
            length,
        }
    }

    #[inline(always)]
    pub fn blocks(&self) -> u64 {
        (self.length + 8) / 64 + 1
    }

    /// Has `read` copy this many bytes from this offset of the message, and pads them.
    #[inline(always)]
    pub fn load(&mut self, block: u64, read: impl FnOnce(&mut [u8; 64], u64, u64)) {
        let (offset, is_last) = (block * 64, block + 1 == self.blocks());
        let count = self.length.saturating_sub(offset).min(64);
        self.schedule = [0; 16];
        let bytes: &mut [u8; 64] = bytemuck::cast_mut(&mut self.schedule);
        read(bytes, count, offset);
        if offset <= self.length && count < 64 {
            bytes[self.length as usize & 63] = 0x80;
        }
        for word in &mut self.schedule {
            *word = u32::from_be(*word);
        }
        if is_last {
            self.schedule[14] = (self.length >> 29) as u32;
            self.schedule[15] = (self.length << 3) as u32;
        }
    }

    /// One of the 64 rounds of a block.
    #[inline(always)]
    pub fn round(&mut self, number: usize) {
        let word = |ahead: usize| self.schedule[(number + ahead) & 15];
        let [a, b, c, d, e, f, g, h] = self.working;
        let first = (e.rotate_right(6) ^ e.rotate_right(11) ^ e.rotate_right(25))
            .wrapping_add(h)
            .wrapping_add(e & f ^ !e & g)
            .wrapping_add(ROUND_CONSTANTS[number & 63])
            .wrapping_add(word(0));
        let second = (a.rotate_right(2) ^ a.rotate_right(13) ^ a.rotate_right(22))
            .wrapping_add(a & b ^ a & c ^ b & c);
        let (near, far) = (word(1), word(14));
        self.schedule[number & 15] = (near.rotate_right(7) ^ near.rotate_right(18) ^ near >> 3)
            .wrapping_add(far.rotate_right(17) ^ far.rotate_right(19) ^ far >> 10)
            .wrapping_add(word(0))
            .wrapping_add(word(9));
        let (new_a, new_e) = (first.wrapping_add(second), d.wrapping_add(first));
        self.working = [new_a, a, b, c, new_e, e, f, g];
    }

    #[inline(always)]
    pub fn end_block(&mut self) {
        for (hash, working) in self.hash.iter_mut().zip(&mut self.working) {
            *hash = hash.wrapping_add(*working);
            *working = *hash;
        }
    }

    #[inline(always)]
    pub fn digest(&self, digest: &mut Words) {
        let halves: &mut [u32; 8] = bytemuck::cast_mut(digest);
        for (half, word) in halves.iter_mut().zip(&self.hash) {
            *half = word.to_be();
        }
    }
}
