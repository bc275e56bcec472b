//! Walks an archive and those inside it, within limits.

use std::{
    io::{self, Cursor, Read},
    path::Path,
};

use anyhow::{Context, ensure};
use binauth_host::classify::{Head, Kind};
use binauth_policy::{Digest, RawPath, software::Purl};
use serde::{Deserialize, Serialize};
use zip::ZipArchive;

use super::pyinstaller;
use crate::{
    registry_id::{maven, metadata::MAX_METADATA, python},
    text_file::read_text,
};

pub(super) const ZIP_START: &[u8] = b"PK\x03\x04";
/// A jar in a war in an ear is at depth 2.
const MAX_DEPTH: usize = 4;
const MAX_NESTED: u64 = 512 << 20;
const MAX_EXPANDED: u64 = 16 << 30;
const MAX_FOUND: usize = 10_000;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Listing {
    /// ELF programs and libraries, and jars, which servers unpack too.
    pub(super) code: Vec<Member>,
    /// The software IDs that the archive itself has metadata for.
    pub(super) outer_ids: Vec<String>,
    pub(super) nested_ids: Vec<String>,
    #[serde(skip)]
    expanded: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Member {
    /// Within the outermost archive, through the nested ones.
    #[serde(flatten)]
    pub(super) path: RawPath,
    pub(super) sha256: Digest,
    pub(super) size: u64,
}

impl Listing {
    pub(super) fn of(bytes: &[u8]) -> anyhow::Result<Self> {
        let mut listing = Self::default();
        if let Some(entries) = pyinstaller::entries(bytes) {
            for entry in entries.context("its PyInstaller archive is damaged")? {
                listing.member(entry.name, &mut entry.content(), 0)?;
            }
            return Ok(listing);
        }
        match ZipArchive::new(Cursor::new(bytes)) {
            Ok(archive) => listing.zip(archive, b"", 0)?,
            Err(error) if bytes.starts_with(ZIP_START) => return Err(error.into()),
            // A program that merely has an archive's mark among its data.
            Err(_) => {}
        }
        Ok(listing)
    }

    fn zip(
        &mut self,
        mut archive: ZipArchive<Cursor<&[u8]>>,
        prefix: &[u8],
        depth: usize,
    ) -> anyhow::Result<()> {
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index)?;
            let path = [prefix, entry.name_raw()].concat();
            // Classes are most of a jar. What is encrypted is data to the programs in question.
            if path.ends_with(b".class") || entry.size() == 0 || entry.encrypted() {
                continue;
            }
            drop(entry);
            let entry = archive.by_index(index);
            let mut entry = entry.with_context(|| RawPath::from(&path[..]))?;
            self.member(&path, &mut entry, depth)?;
        }
        Ok(())
    }

    fn member(&mut self, name: &[u8], content: &mut dyn Read, depth: usize) -> anyhow::Result<()> {
        let path = RawPath::from(name);
        ensure!(
            name.len() <= RawPath::MAX_LEN,
            "a member's name is longer than {} bytes",
            RawPath::MAX_LEN
        );
        let head = Head::read(&mut *content).with_context(|| path.clone())?;
        let mut content = head.0.chain(content);
        if head.kind(path.as_path(), 0) == Some(Kind::Elf) {
            let digest = Digest::read(content.take(MAX_EXPANDED + 1 - self.expanded));
            let (sha256, size) = digest.with_context(|| path.clone())?;
            self.code.push(Member { path, sha256, size });
            self.account(size)
        } else if head.0.starts_with(ZIP_START) {
            self.nested(path, &mut content, depth + 1)
        } else if let Some(parse) = metadata_parser(path.as_path()) {
            let text = read_text(content, MAX_METADATA).with_context(|| path.clone())?;
            let is_outer = depth == 0 && path.as_path().iter().count() <= outer_len(name);
            let ids = if is_outer {
                &mut self.outer_ids
            } else {
                &mut self.nested_ids
            };
            ids.extend(parse(&text).map(|id| id.to_string()));
            self.account(text.len() as u64)
        } else {
            self.account(head.0.len() as u64)
        }
    }

    fn nested(
        &mut self,
        path: RawPath,
        content: &mut dyn Read,
        depth: usize,
    ) -> anyhow::Result<()> {
        ensure!(
            depth <= MAX_DEPTH,
            "{path}: archives are nested more than {MAX_DEPTH} deep"
        );
        let mut bytes = Vec::new();
        let size = io::copy(&mut content.take(MAX_NESTED + 1), &mut bytes);
        let size = size.with_context(|| path.clone())?;
        ensure!(
            size <= MAX_NESTED,
            "{path}: a nested archive is larger than {} MiB",
            MAX_NESTED >> 20
        );
        // Libraries carry damaged archives for their own tests.
        if let Ok(archive) = ZipArchive::new(Cursor::new(&bytes[..])) {
            self.zip(archive, &[path.as_bytes(), b"/"].concat(), depth)?;
        }
        if path.as_bytes().to_ascii_lowercase().ends_with(b".jar") {
            let sha256 = Digest::of(&bytes);
            self.code.push(Member { path, sha256, size });
        }
        self.account(size)
    }

    fn account(&mut self, size: u64) -> anyhow::Result<()> {
        self.expanded += size;
        ensure!(
            self.expanded <= MAX_EXPANDED,
            "it expands to more than {} GiB",
            MAX_EXPANDED >> 30
        );
        ensure!(
            self.code.len() + self.outer_ids.len() + self.nested_ids.len() <= MAX_FOUND,
            "it holds more than {MAX_FOUND} libraries and packages"
        );
        Ok(())
    }
}

type Parser = fn(&[u8]) -> Option<Purl>;

fn metadata_parser(path: &Path) -> Option<Parser> {
    if path.ends_with("pom.properties") {
        Some(maven::id)
    } else if path.ends_with("METADATA") && path.parent()?.extension()? == "dist-info" {
        Some(python::id)
    } else {
        None
    }
}

/// How many names lead to an archive's own metadata. Deeper ones are of packages that it bundles.
fn outer_len(path: &[u8]) -> usize {
    if path.starts_with(b"META-INF/") { 5 } else { 2 }
}
