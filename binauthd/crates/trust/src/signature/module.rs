//! Compressed kernel modules, which are signed before they are compressed.

use std::io::{self, Read, Seek, Write};

use binauth_policy::Digest;
use liblzma::stream::{Check, Stream};

use super::{
    Error, FaultKind, appended,
    image::{Image, Layout, MAX_IN_MEMORY},
};

#[derive(Clone, Copy, Debug)]
pub(super) enum Compression {
    Xz,
    Zstd,
    Gzip,
}

impl Compression {
    fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Self::Zstd),
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            _ => None,
        }
    }

    /// The module that `packed` starts with, if it is one. `packed` is left at what follows.
    fn unpack(self, packed: &mut &[u8]) -> io::Result<Option<Vec<u8>>> {
        let mut reader: Box<dyn Read> = match self {
            Self::Xz => {
                let stream = Stream::new_stream_decoder(MAX_IN_MEMORY, 0)?;
                Box::new(liblzma::bufread::XzDecoder::new_stream(packed, stream))
            }
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(packed)?.single_frame()),
            Self::Gzip => Box::new(flate2::bufread::GzDecoder::new(packed)),
        };
        let mut module = Vec::new();
        (&mut reader).take(64).read_to_end(&mut module)?;
        if !appended::is_module(&module) {
            return Ok(None);
        }
        reader.take(MAX_IN_MEMORY).read_to_end(&mut module)?;
        Ok(Some(module))
    }

    pub(super) fn pack(self, module: &[u8], out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Xz => {
                // What the kernel's own decoder takes: CRC32, and a dictionary of 1 MiB.
                let stream = Stream::new_easy_encoder(1, Check::Crc32)?;
                let mut writer = liblzma::write::XzEncoder::new_stream(out, stream);
                writer.write_all(module)?;
                writer.finish().map(drop)
            }
            Self::Zstd => out.write_all(&zstd::bulk::compress(module, 0)?),
            Self::Gzip => {
                let mut writer = flate2::write::GzEncoder::new(out, flate2::Compression::default());
                writer.write_all(module)?;
                writer.finish().map(drop)
            }
        }
    }
}

pub(super) struct Packed {
    pub(super) compression: Compression,
    pub(super) module: Vec<u8>,
    /// Of the compressed file.
    pub(super) sha256: Digest,
    pub(super) size: u64,
}

impl Packed {
    /// `None` if the file is not a compressed module.
    pub(super) fn open(image: Image<impl Read + Seek>) -> Result<Option<Self>, Error> {
        let (Some(compression), ..=MAX_IN_MEMORY) = (Compression::of(&image.head), image.len)
        else {
            return Ok(None);
        };
        let mut file = Vec::new();
        let measurement = image.measure(&Layout::default(), &[], |chunk| file.write_all(chunk))?;
        let mut rest = &file[..];
        let unpacked = compression.unpack(&mut rest).map_err(|error| {
            FaultKind::Malformed.because(format_args!("cannot decompress it: {error}"))
        })?;
        let Some(module) = unpacked else {
            return Ok(None);
        };
        if module.len() as u64 > MAX_IN_MEMORY {
            let detail = format!("a module of over {} MiB", MAX_IN_MEMORY >> 20);
            return Err(FaultKind::Unsupported.because(detail).into());
        }
        if !rest.is_empty() {
            return Err(FaultKind::Altered
                .because("data was added after the module")
                .into());
        }
        Ok(Some(Self {
            compression,
            module,
            sha256: measurement.sha256,
            size: measurement.size,
        }))
    }
}
