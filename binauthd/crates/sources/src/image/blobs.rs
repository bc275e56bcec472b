//! The files of a layout or archive. An archive is read once, and its manifest may come last, so
//! each file is taken for what it looks like and judged only when something refers to it.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs::File,
    io::{self, BufReader, Read},
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, anyhow, bail, ensure};
use binauth_host::inspect::{open_regular, raise_limit_on_open_files};
use binauth_policy::{Digest, text::Escaped};
use indicatif::ProgressBar;
use serde::de::DeserializeOwned;
use tar::EntryType;
use walkdir::WalkDir;

use super::{
    layer::{Budget, Layer},
    members,
};
use crate::archive::stream::{Hashed, decompress, drain};

/// What registries allow a manifest, and as much again.
const MAX_DOCUMENT: u64 = 8 << 20;
/// The most files in an image's directory. Each takes a descriptor.
const MAX_FILES: usize = 100_000;
const BOM: &[u8] = b"\xef\xbb\xbf";

/// A file's name in the layout, and what whoever names it says of it.
#[derive(Clone, Default)]
pub(super) struct Reference {
    pub(super) name: String,
    pub(super) digest: Option<Digest>,
    pub(super) size: Option<u64>,
}

pub(super) struct Blob {
    pub(super) digest: Digest,
    size: u64,
    content: anyhow::Result<Content>,
}

enum Content {
    Document(Vec<u8>),
    Layer(Layer),
}

impl Blob {
    fn read(data: impl Read, budget: &Budget) -> io::Result<Self> {
        let mut data = Hashed::new(data);
        let content = Content::read(&mut data, budget).map_err(name_truncation);
        let (digest, size) = data.finish()?;
        Ok(Self {
            digest,
            size,
            content,
        })
    }

    fn content(&self) -> anyhow::Result<&Content> {
        self.content.as_ref().map_err(|error| anyhow!("{error:#}"))
    }

    pub(super) fn layer(&self) -> anyhow::Result<&Layer> {
        match self.content()? {
            Content::Layer(layer) => Ok(layer),
            Content::Document(_) => bail!("it is not a tar archive"),
        }
    }

    pub(super) fn json<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        match self.content()? {
            Content::Document(text) => Ok(serde_json::from_slice(
                text.strip_prefix(BOM).unwrap_or(text),
            )?),
            Content::Layer(_) => bail!("it is not JSON"),
        }
    }
}

impl Content {
    fn read(mut data: impl Read, budget: &Budget) -> anyhow::Result<Self> {
        let mut head = first_block(&mut data)?;
        // A tar archive starts with a name, which may be "[", but its header always holds a NUL.
        if head.is_empty() || head.contains(&0) || !compression(&head).is_empty() {
            return Ok(Self::Layer(Layer::read(expanded(head, data)?, budget)?));
        }
        data.take(MAX_DOCUMENT).read_to_end(&mut head)?;
        ensure!(
            head.len() as u64 <= MAX_DOCUMENT,
            "it is text of more than 8 MiB"
        );
        budget.spend(head.capacity())?;
        Ok(Self::Document(head))
    }
}

fn first_block(data: impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    data.take(512).read_to_end(&mut head)?;
    Ok(head)
}

fn compression(head: &[u8]) -> &'static str {
    match head {
        [0x1f, 0x8b, ..] => "gzip",
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => "zstd",
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => "xz",
        _ => "",
    }
}

fn expanded<'a>(head: Vec<u8>, rest: impl Read + 'a) -> anyhow::Result<impl Read + 'a> {
    let method = compression(&head);
    let whole = io::Cursor::new(head).chain(rest);
    decompress(method, BufReader::with_capacity(1 << 16, whole))
}

fn name_truncation(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref().map(io::Error::kind) {
        Some(io::ErrorKind::UnexpectedEof) => anyhow!("it is truncated"),
        _ => error,
    }
}

pub(super) struct Blobs {
    pub(super) budget: Budget,
    loaded: HashMap<PathBuf, Rc<Blob>>,
    /// `docker save` stores a repeated layer as a link.
    links: HashMap<PathBuf, PathBuf>,
    /// The files of a directory that are not loaded yet.
    unread: HashMap<PathBuf, io::Result<File>>,
    progress: ProgressBar,
}

impl Blobs {
    fn new(progress: &ProgressBar) -> Self {
        Self {
            budget: Budget::default(),
            loaded: HashMap::new(),
            links: HashMap::new(),
            unread: HashMap::new(),
            progress: progress.clone(),
        }
    }

    /// Opens every file now and reads none, so that privileges can be dropped in between.
    pub(super) fn in_directory(directory: &Path, progress: &ProgressBar) -> anyhow::Result<Self> {
        raise_limit_on_open_files();
        let mut blobs = Self::new(progress);
        // As deep as `blobs/sha256/DIGEST`.
        for entry in WalkDir::new(directory)
            .min_depth(1)
            .max_depth(3)
            .follow_links(true)
        {
            ensure!(
                blobs.unread.len() < MAX_FILES,
                "it has more than {MAX_FILES} files"
            );
            let (path, file) = match entry {
                Ok(entry) => (entry.path().to_owned(), open_regular(entry.path())),
                Err(error) if error.depth() == 0 => return Err(error.into()),
                Err(error) => (
                    error.path().unwrap_or(directory).to_owned(),
                    Err(error.into()),
                ),
            };
            blobs
                .unread
                .insert(path.strip_prefix(directory)?.into(), file);
        }
        Ok(blobs)
    }

    pub(super) fn from_archive(data: impl Read, progress: &ProgressBar) -> anyhow::Result<Self> {
        let mut blobs = Self::new(progress);
        let mut data = progress.wrap_read(data);
        let mut tar = expanded(first_block(&mut data)?, data)?;
        let walked = members::for_each(&mut tar, |member, content| {
            blobs
                .budget
                .spend(member.name.len() * 2 + member.target.len())?;
            let name = within(Path::new(OsStr::from_bytes(&member.name)));
            let target = Path::new(OsStr::from_bytes(&member.target));
            match member.kind {
                EntryType::Regular => {
                    let blob = Blob::read(content, &blobs.budget)?;
                    blobs.loaded.insert(name, blob.into());
                }
                EntryType::Link => drop(blobs.links.insert(name, within(target))),
                EntryType::Symlink => {
                    let target = within(&name.with_file_name("").join(target));
                    blobs.links.insert(name, target);
                }
                _ => {}
            }
            Ok(())
        });
        // A compressed stream keeps its checksum at the very end.
        walked
            .and_then(|()| Ok(drain(tar)?))
            .map_err(name_truncation)?;
        Ok(blobs)
    }

    pub(super) fn find(&mut self, name: &str) -> anyhow::Result<Option<Rc<Blob>>> {
        let name = within(name.as_ref());
        let name = self.links.get(&name).unwrap_or(&name);
        if let Some(file) = self.unread.remove(name) {
            let file = match file {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                file => file?,
            };
            self.progress
                .inc_length(file.metadata().map_or(0, |about| about.len()));
            let blob = Blob::read(self.progress.wrap_read(file), &self.budget)?;
            self.loaded.insert(name.clone(), blob.into());
        }
        Ok(self.loaded.get(name).cloned())
    }

    /// The file, if it is there and is what `reference` says.
    pub(super) fn get(&mut self, reference: &Reference) -> anyhow::Result<Rc<Blob>> {
        let name = Escaped(reference.name.as_bytes());
        let blob = self
            .find(&reference.name)
            .with_context(|| format!("cannot read {name}"))?;
        let blob = blob.with_context(|| format!("it is incomplete: {name} is missing"))?;
        if let Some(size) = reference.size.filter(|size| *size != blob.size) {
            bail!("{name} has {} bytes and should have {size}", blob.size);
        }
        ensure!(
            reference.digest.is_none_or(|digest| digest == blob.digest),
            "{name} does not match its digest"
        );
        Ok(blob)
    }
}

/// A relative name that cannot leave the layout.
fn within(name: &Path) -> PathBuf {
    let mut path = PathBuf::new();
    for component in name.components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::ParentDir => drop(path.pop()),
            _ => {}
        }
    }
    path
}
