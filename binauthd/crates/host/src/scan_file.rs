//! Classifies and hashes a file in one read.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::Path,
};

use binauth_policy::{Digest, Hasher};
use rustix::fs::OFlags;

use crate::classify::{Head, Kind};

pub struct OpenFile {
    pub file: File,
    pub kind: Option<Kind>,
    head: Head,
    pub size: u64,
}

impl OpenFile {
    /// Opens only a regular file: opening a device has effects, and opening a FIFO waits.
    pub fn open(path: &Path) -> io::Result<Self> {
        let regular = |metadata: fs::Metadata| {
            if metadata.is_file() {
                Ok(metadata)
            } else {
                Err(io::Error::other("not a regular file"))
            }
        };
        regular(fs::metadata(path)?)?;
        let flags = (OFlags::NONBLOCK | OFlags::NOCTTY).bits().cast_signed();
        let file = File::options().read(true).custom_flags(flags).open(path)?;
        let metadata = regular(file.metadata()?)?;
        let head = Head::read(&file)?;
        Ok(Self {
            kind: head.kind(path, metadata.mode()),
            size: metadata.len(),
            file,
            head,
        })
    }

    /// The digest and size. `observe` sees the same bytes.
    pub fn hash(&self, mut observe: impl FnMut(&[u8])) -> io::Result<(Digest, u64)> {
        let mut hasher = Hasher::new();
        let mut buffer = vec![0; self.size.clamp(1, 1 << 17) as usize];
        // One byte more shows that the file has grown, without following it for ever.
        let mut content = self.head.0.chain(&self.file).take(self.size + 1);
        while let length @ 1.. = content.read(&mut buffer)? {
            hasher.update(&buffer[..length]);
            observe(&buffer[..length]);
        }
        match hasher.finish() {
            (_, size) if size != self.size => Err(io::Error::other("changed while it was read")),
            measured => Ok(measured),
        }
    }
}

/// The digest and size of the regular file at `path`.
pub fn measure(path: &Path) -> io::Result<(Digest, u64)> {
    OpenFile::open(path)?.hash(|_| ())
}

/// The kind of code in the regular file at `path`; `None` for data.
pub fn kind_of(path: &Path) -> io::Result<Option<Kind>> {
    Ok(OpenFile::open(path)?.kind)
}
