//! Package files, streamed: what code they will install. Nothing is unpacked.

mod content;
mod deb;
mod rpm;
mod rpm_header;
pub(super) mod stream;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufRead, BufReader},
    path::Path,
};

use anyhow::{Context, bail};
use binauth_policy::RawPath;

pub use self::content::{Archive, Payload, Scripts};
use self::stream::Observer;

/// Whether `enroll` takes this for a package, rather than a file to enrol as it is.
pub fn is_package(path: &Path) -> bool {
    let suffix = path.extension().unwrap_or_default().to_ascii_lowercase();
    ["deb", "ddeb", "rpm"].iter().any(|known| suffix == *known) && path.is_file()
}

impl Archive {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        Self::open_observed(path, &mut |_| ())
    }

    /// `observe` sees what a .deb's data member decompresses to, if it is compressed.
    pub fn open_observed(path: &Path, observe: Observer<'_>) -> anyhow::Result<Self> {
        Self::open_into(Payload::default(), path, observe)
    }

    /// Decompresses its kernel modules too, for a host that will not do that once they are on disk.
    pub fn open_expanded(path: &Path) -> anyhow::Result<Self> {
        let payload = Payload {
            expanded: Some(HashMap::new()),
            ..Payload::default()
        };
        Self::open_into(payload, path, &mut |_| ())
    }

    fn open_into(payload: Payload, path: &Path, observe: Observer<'_>) -> anyhow::Result<Self> {
        let file = File::open(path).map_err(anyhow::Error::from);
        file.and_then(|file| Self::read(BufReader::with_capacity(1 << 16, file), payload, observe))
            .with_context(|| format!("cannot read the package {}", RawPath::from(path)))
    }

    fn read(
        mut file: impl BufRead,
        payload: Payload,
        observe: Observer<'_>,
    ) -> anyhow::Result<Self> {
        let archive = match file.fill_buf()? {
            start if start.starts_with(deb::MAGIC) => deb::read(file, payload, observe),
            start if start.starts_with(rpm::MAGIC) => rpm::read(file, payload),
            _ => bail!("it is neither a .deb nor an .rpm"),
        };
        archive.map_err(|error| match error.downcast_ref().map(io::Error::kind) {
            Some(io::ErrorKind::UnexpectedEof) => anyhow::anyhow!("it is truncated"),
            _ => error,
        })
    }
}
