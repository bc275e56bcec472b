//! Readers that bound what an archive can make us do.

use std::{
    cell::Cell,
    io::{self, BufRead, BufReader, Read},
};

use anyhow::bail;
use binauth_policy::{Digest, Hasher, text::quoted};
use liblzma::stream::{CONCATENATED, Stream};

pub(crate) const MAX_EXPANDED: u64 = 64 << 30;
pub(crate) const TOO_LARGE: &str = "it expands to more than 64 GiB";
/// Twice what `xz -9` needs. zstd keeps its own default limit, a window of 128 MiB.
const MAX_DECODER_MEMORY: u64 = 130 << 20;

/// Decompresses by the name that a .deb member's suffix or an .rpm's header gives the method.
pub fn decompress<'a>(method: &str, data: impl BufRead + 'a) -> anyhow::Result<impl Read + 'a> {
    let decoder: Box<dyn Read> = match method {
        "" => Box::new(data),
        "gz" | "gzip" => Box::new(flate2::bufread::MultiGzDecoder::new(data)),
        "bz2" | "bzip2" => Box::new(bzip2::bufread::MultiBzDecoder::new(data)),
        "zst" | "zstd" => Box::new(zstd::Decoder::with_buffer(data)?),
        "xz" | "lzma" => {
            let stream = Stream::new_auto_decoder(MAX_DECODER_MEMORY, CONCATENATED)?;
            Box::new(liblzma::bufread::XzDecoder::new_stream(data, stream))
        }
        _ => bail!("its compression {} is unknown", quoted(method)),
    };
    let limited = SizeLimited::new(decoder, Cell::new(MAX_EXPANDED), TOO_LARGE);
    Ok(BufReader::with_capacity(1 << 16, limited))
}

pub fn drain(mut data: impl Read) -> io::Result<()> {
    io::copy(&mut data, &mut io::sink()).map(drop)
}

/// Shows an observer all that is read.
pub(super) struct Observed<'a, R>(pub(super) R, pub(super) Observer<'a>);

impl<R: Read> Read for Observed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1(&buffer[..length]);
        Ok(length)
    }
}

/// Yields a stated number of bytes, and fails if there are fewer.
pub struct Exactly<R>(io::Take<R>);

impl<R: Read> Exactly<R> {
    pub fn new(data: R, size: u64) -> Self {
        Self(data.take(size))
    }
}

impl<R: Read> Read for Exactly<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => {
                Err(io::ErrorKind::UnexpectedEof.into())
            }
            length => Ok(length),
        }
    }
}

/// Fails once more than a limit has been read. Whoever shares the limit may renew it.
pub struct SizeLimited<R, A> {
    data: R,
    allowance: A,
    complaint: &'static str,
}

impl<R, A> SizeLimited<R, A> {
    pub fn new(data: R, allowance: A, complaint: &'static str) -> Self {
        Self {
            data,
            allowance,
            complaint,
        }
    }
}

impl<R: Read, A: std::borrow::Borrow<Cell<u64>>> Read for SizeLimited<R, A> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.data.read(buffer)?;
        let allowance = self.allowance.borrow();
        let left = allowance.get().checked_sub(length as u64);
        allowance.set(left.ok_or_else(|| io::Error::other(self.complaint))?);
        Ok(length)
    }
}

/// Hashes what passes through it.
pub struct Hashed<R> {
    data: R,
    hasher: Hasher,
}

impl<R: Read> Hashed<R> {
    pub fn new(data: R) -> Self {
        let hasher = Hasher::new();
        Self { data, hasher }
    }

    /// Reads what is left, and gives the digest and length of the whole.
    pub fn finish(mut self) -> io::Result<(Digest, u64)> {
        drain(&mut self)?;
        Ok(self.hasher.finish())
    }
}

impl<R: Read> Read for Hashed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.data.read(buffer)?;
        self.hasher.update(&buffer[..length]);
        Ok(length)
    }
}

pub(super) type Observer<'a> = &'a mut dyn FnMut(&[u8]);
