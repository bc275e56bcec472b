//! Reads a file once, so that what is parsed, what is verified and what is enrolled are the same
//! bytes even while someone rewrites it.

use std::{
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
};

use binauth_policy::Digest;
use ring::digest;

use super::{Error, FaultKind, algorithm::Hash};

/// The most bytes of a signature, a key, or a file of certificates or CRLs.
pub const MAX_LEN: u64 = 4 << 20;
/// The most bytes held in memory: of a module, or of a file signed without attributes.
pub(super) const MAX_IN_MEMORY: u64 = 256 << 20;
const HEAD_LEN: u64 = 64 << 10;
const CHUNK_LEN: u64 = 1 << 20;

pub(super) struct Image<R> {
    reader: R,
    pub(super) len: u64,
    /// The start of the file, for its headers.
    pub(super) head: Vec<u8>,
}

/// Which bytes of a file its signatures cover.
#[derive(Default)]
pub(super) struct Layout {
    /// What follows the signed bytes, up to the end of the file.
    pub(super) tail: Vec<u8>,
    /// Ranges of the head that are left out, in ascending order.
    pub(super) holes: Vec<Range<usize>>,
}

pub(super) struct Measurement {
    /// Of the whole file.
    pub(super) sha256: Digest,
    pub(super) size: u64,
    digests: Vec<(Hash, digest::Digest)>,
}

impl Measurement {
    /// The digest of the signed bytes; empty if it was not asked for.
    pub(super) fn digest(&self, hash: Hash) -> &[u8] {
        let found = self.digests.iter().find(|(other, _)| *other == hash);
        found.map_or(&[], |(_, digest)| digest.as_ref())
    }
}

impl<R: Read + Seek> Image<R> {
    pub(super) fn open(mut reader: R) -> io::Result<Self> {
        let len = reader.seek(SeekFrom::End(0))?;
        let mut head = vec![0; len.min(HEAD_LEN) as usize];
        reader.rewind()?;
        reader.read_exact(&mut head)?;
        Ok(Self { reader, len, head })
    }

    /// The last `len` bytes, or all if there are fewer.
    pub(super) fn tail(&mut self, len: u64) -> Result<Vec<u8>, Error> {
        if len > MAX_LEN {
            let detail = format!("the signature exceeds {} MiB", MAX_LEN >> 20);
            return Err(FaultKind::Unsupported.because(detail).into());
        }
        let start = self.len.saturating_sub(len);
        let mut tail = vec![0; (self.len - start) as usize];
        self.reader.seek(SeekFrom::Start(start))?;
        self.reader.read_exact(&mut tail)?;
        Ok(tail)
    }

    /// Refuses a file that is too large to be held in memory, which `purpose` demands.
    pub(super) fn check_fits(&self, purpose: &str) -> Result<(), Error> {
        if self.len > MAX_IN_MEMORY {
            let detail = format!("{purpose} of over {} MiB", MAX_IN_MEMORY >> 20);
            return Err(FaultKind::Unsupported.because(detail).into());
        }
        Ok(())
    }

    /// Hashes the signed bytes with each of `hashes` and the whole file with SHA-256, and passes
    /// all that precedes the tail to `copy`.
    pub(super) fn measure(
        mut self,
        layout: &Layout,
        hashes: &[Hash],
        mut copy: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<Measurement> {
        let end = self.len - layout.tail.len() as u64;
        self.head.truncate(end.min(HEAD_LEN) as usize);
        // Without holes, the whole file's SHA-256 passes through that of the signed bytes.
        let is_shared = |hash| hash == Hash::Sha256 && layout.holes.is_empty();
        let mut contexts: Vec<_> = [Hash::Sha256, Hash::Sha384, Hash::Sha512]
            .into_iter()
            .filter(|&hash| hashes.contains(&hash) && !is_shared(hash))
            .map(|hash| (hash, hash.start()))
            .collect();
        let mut whole = Hash::Sha256.start();

        whole.update(&self.head);
        copy(&self.head)?;
        for (_, context) in &mut contexts {
            let mut start = 0;
            for hole in &layout.holes {
                context.update(&self.head[start..hole.start]);
                start = hole.end;
            }
            context.update(&self.head[start..]);
        }

        let mut position = self.reader.seek(SeekFrom::Start(self.head.len() as u64))?;
        let mut buffer = vec![0; (end - position).min(CHUNK_LEN) as usize];
        while position < end {
            let chunk = &mut buffer[..(end - position).min(CHUNK_LEN) as usize];
            self.reader.read_exact(chunk)?;
            position += chunk.len() as u64;
            copy(chunk)?;
            if contexts.is_empty() {
                whole.update(chunk);
            } else {
                let update_all = || {
                    contexts
                        .iter_mut()
                        .for_each(|(_, context)| context.update(chunk))
                };
                rayon::join(update_all, || whole.update(chunk));
            }
        }

        if is_shared(Hash::Sha256) {
            contexts.push((Hash::Sha256, whole.clone()));
        }
        whole.update(&layout.tail);
        let mut sha256 = Digest([0; 32]);
        sha256.0.copy_from_slice(whole.finish().as_ref());
        Ok(Measurement {
            sha256,
            size: self.len,
            digests: contexts
                .into_iter()
                .map(|(hash, context)| (hash, context.finish()))
                .collect(),
        })
    }
}
