//! What a package file holds.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsStr,
    io::Read,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use anyhow::ensure;
use binauth_host::classify::Head;
use binauth_policy::{Digest, RawPath, software::package::Package, text::Escaped};

use super::stream;
use crate::module;

/// What a package file holds.
#[derive(Debug)]
pub struct Archive {
    pub package: Package,
    pub payload: Payload,
    pub scripts: Scripts,
}

/// The files that a package installs, by the absolute paths it gives them.
#[derive(Debug, Default)]
pub struct Payload {
    pub code: BTreeMap<PathBuf, (Digest, u64)>,
    pub symlinks: Vec<(PathBuf, PathBuf)>,
    /// If they are asked for, the digests of compressed modules' content, by those of their files.
    pub expanded: Option<HashMap<Digest, Digest>>,
    pub(super) name_bytes: usize,
}

/// dpkg's maintainer scripts. rpm hands its scriptlets to an interpreter, so they need no record.
#[derive(Debug, Default)]
pub struct Scripts {
    /// By where dpkg keeps them once the package is unpacked.
    pub code: BTreeMap<PathBuf, (Digest, u64)>,
    /// The paths named in scripts that call `dpkg-divert`; `None` if none does.
    pub divert: Option<Vec<PathBuf>>,
    /// Whether they turn a directory into a link, or the reverse, or rpm may relocate the package.
    pub move_directories: bool,
}

impl Payload {
    pub(super) const MAX_NAME_BYTES: usize = 64 << 20;

    /// The absolute path of a member.
    pub(super) fn admit(&mut self, name: &[u8]) -> anyhow::Result<PathBuf> {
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
    pub(super) fn add_file(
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

    pub(super) fn add_symlink(&mut self, path: PathBuf, target: &[u8]) {
        self.name_bytes += target.len();
        self.symlinks.push((path, OsStr::from_bytes(target).into()));
    }

    pub(super) fn add_hard_link(&mut self, path: PathBuf, original: &Path) {
        if let Some(&content) = self.code.get(original) {
            self.code.insert(path, content);
        }
    }
}
