//! Package files, streamed: what code they will install. Nothing is unpacked.

mod deb;
mod rpm;
mod rpm_header;
pub(super) mod stream;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsStr,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, bail, ensure};

use super::{classify::Head, module};
use crate::{
    policy::{Digest, RawPath},
    software::package::Package,
    text::Escaped,
};

type Observer<'a> = &'a mut dyn FnMut(&[u8]);

/// What a package file holds.
#[derive(Debug)]
pub(crate) struct Archive {
    pub(crate) package: Package,
    pub(crate) payload: Payload,
    pub(crate) scripts: Scripts,
}

/// The files that a package installs, by the absolute paths it gives them.
#[derive(Debug, Default)]
pub(crate) struct Payload {
    pub(crate) code: BTreeMap<PathBuf, (Digest, u64)>,
    pub(crate) symlinks: Vec<(PathBuf, PathBuf)>,
    /// If they are asked for, the digests of compressed modules' content, by those of their files.
    pub(crate) expanded: Option<HashMap<Digest, Digest>>,
    name_bytes: usize,
}

/// dpkg's maintainer scripts. rpm hands its scriptlets to an interpreter, so they need no record.
#[derive(Debug, Default)]
pub(crate) struct Scripts {
    /// By where dpkg keeps them once the package is unpacked.
    pub(crate) code: BTreeMap<PathBuf, (Digest, u64)>,
    /// The paths named in scripts that call `dpkg-divert`; `None` if none does.
    pub(crate) divert: Option<Vec<PathBuf>>,
    /// Whether they turn a directory into a link, or the reverse.
    pub(crate) move_directories: bool,
}

/// Whether `enroll` takes this for a package, rather than a file to enrol as it is.
pub(crate) fn is_package(path: &Path) -> bool {
    let suffix = path.extension().unwrap_or_default().to_ascii_lowercase();
    ["deb", "ddeb", "rpm"].iter().any(|known| suffix == *known) && path.is_file()
}

impl Archive {
    pub(crate) fn open(path: &Path) -> anyhow::Result<Self> {
        Self::open_observed(path, &mut |_| ())
    }

    /// `observe` sees what a .deb's data member decompresses to, if it is compressed.
    pub(crate) fn open_observed(path: &Path, observe: Observer<'_>) -> anyhow::Result<Self> {
        Self::open_into(Payload::default(), path, observe)
    }

    /// Decompresses its kernel modules too, for a host that will not do that once they are on disk.
    pub(crate) fn open_expanded(path: &Path) -> anyhow::Result<Self> {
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

impl Payload {
    const MAX_NAME_BYTES: usize = 64 << 20;

    /// The absolute path of a member.
    fn admit(&mut self, name: &[u8]) -> anyhow::Result<PathBuf> {
        ensure!(
            name.len() < RawPath::MAX_LEN,
            "a member's name is too long for a path"
        );
        // The constant stands for what holding a member costs besides its name.
        self.name_bytes += name.len() + 64;
        ensure!(
            self.name_bytes <= Self::MAX_NAME_BYTES,
            "its members' names exceed 64 MiB"
        );
        let relative = Path::new(OsStr::from_bytes(name));
        let climbs = relative
            .components()
            .any(|part| part == Component::ParentDir);
        ensure!(!climbs, "the member \"{}\" leaves the root", Escaped(name));
        ensure!(!name.contains(&0), "a member's name holds a NUL byte");
        Ok(Path::new("/").join(relative).components().collect())
    }

    /// Reads a regular member to its end, and keeps its digest if it is code.
    fn add_file(
        &mut self,
        path: PathBuf,
        mode: u32,
        size: u64,
        data: impl Read,
    ) -> anyhow::Result<()> {
        ensure!(size <= stream::MAX_EXPANDED, stream::TOO_LARGE);
        let mut data = stream::Exactly::new(data, size);
        let head = Head::read(&mut data)?;
        if head.kind(&path, mode).is_none() {
            return Ok(stream::drain(data)?);
        }
        let data = head.0.chain(data);
        let content = match &mut self.expanded {
            Some(known) if module::is_compressed(&path) => {
                let module::Expanded { stored, module } = module::expand(&path, data)?;
                known.insert(stored.0, module.0);
                stored
            }
            _ => Digest::read(data)?,
        };
        self.code.insert(path, content);
        Ok(())
    }

    fn add_symlink(&mut self, path: PathBuf, target: &[u8]) {
        self.name_bytes += target.len();
        self.symlinks.push((path, OsStr::from_bytes(target).into()));
    }

    fn add_hard_link(&mut self, path: PathBuf, original: &Path) {
        if let Some(&content) = self.code.get(original) {
            self.code.insert(path, content);
        }
    }
}
