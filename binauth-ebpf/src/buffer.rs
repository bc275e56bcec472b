//! Hashes kernel memory, for which there is no helper.

use binauth_common::{Words, sha256::Sha256};

use crate::kernel::{self, Untyped, verified_once};

#[repr(C)]
struct Hashing {
    state: Sha256,
    buffer: Untyped<u8>,
}

verified_once! {
    /// `length` is at most 512 MiB, or the digest is that of no module.
    pub fn sha256_of_buffer(buffer: Untyped<u8>, length: u64, digest: &mut Words) -> u32 {
        let mut hashing = Hashing { state: Sha256::new(length), buffer };
        let blocks = hashing.state.blocks() as u32;
        kernel::repeat(blocks, &mut hashing, hash_block);
        hashing.state.digest(digest);
        0
    }
}

verified_once! {
    fn hash_block(hashing: &mut Hashing, block: u32) -> u32 {
        let buffer = hashing.buffer;
        hashing.state.load(block.into(), |bytes, count, offset| buffer.copy(offset, count, bytes));
        for number in 0..64 {
            hash_round(&mut hashing.state, number);
        }
        hashing.state.end_block();
        kernel::CONTINUE
    }
}

verified_once! {
    fn hash_round(state: &mut Sha256, number: u32) -> u32 {
        state.round(number as usize);
        0
    }
}
