//! The code inside files that programs unpack as they run: jars and other zip archives, and
//! PyInstaller's one-file programs.

mod listing;
mod pyinstaller;
#[cfg(test)]
mod tests;

use std::{
    fs::File,
    io::{self, Read, Seek},
    os::{fd::AsFd, unix::ffi::OsStrExt},
    path::Path,
};

use anyhow::{anyhow, ensure};
use binauth_host::{
    child::{self, Child, Parent},
    classify::Kind,
    confine,
    scan_file::OpenFile,
};
use binauth_policy::{Digest, Record, software::Purl};

pub(crate) use self::listing::Listing;
use self::{listing::ZIP_START, pyinstaller::TAIL};
use crate::{
    embedded_id::read,
    registry_id::{Identity, maven},
};

/// The child holds the archive in memory, so that what it lists is what it hashed.
const MAX_ARCHIVE: u64 = 2 << 30;
const MAX_ANSWER: u64 = 64 << 20;
const ZIP_END: &[u8] = b"PK\x05\x06";

/// Whether the file is worth a child: a zip archive, or a program with an archive after it.
pub(crate) fn may_be_archive(file: &OpenFile) -> bool {
    let start = read(file, 0, 4).unwrap_or_default();
    if file.kind != Some(Kind::Elf) && !start.starts_with(b"#!") {
        return start == ZIP_START;
    }
    let tail = read(file, file.size.saturating_sub(TAIL), TAIL).unwrap_or_default();
    let has = |mark| memchr::memmem::find(&tail, mark).is_some();
    has(ZIP_END) || has(pyinstaller::MAGIC)
}

/// Has a child list the file, which must have this content.
pub(crate) fn list(mut file: File, sha256: Digest) -> anyhow::Result<Listing> {
    ensure!(
        file.metadata()?.len() <= MAX_ARCHIVE,
        "it is larger than {} GiB",
        MAX_ARCHIVE >> 30
    );
    file.rewind()?;
    let mut child = Child::spawn(Parent::Cli.command("packed"), file, None)?;
    let (answer, _): (Result<(Digest, Listing), String>, _) = child.receive(MAX_ANSWER)?;
    let (listed, listing) = answer.map_err(|fault| anyhow!(fault))?;
    ensure!(listed == sha256, "it changed while it was read");
    Ok(listing)
}

/// The child's part: lists the archive on standard input.
pub fn serve() -> io::Result<()> {
    let file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    confine::to_open_files()?;
    let answer = || {
        let mut bytes = Vec::with_capacity(file.metadata()?.len().min(MAX_ARCHIVE) as usize);
        (&file).take(MAX_ARCHIVE).read_to_end(&mut bytes)?;
        anyhow::Ok((Digest::of(&bytes), Listing::of(&bytes)?))
    };
    child::send(&answer().map_err(child::describe), &[])
}

impl Listing {
    pub(crate) fn records(&self, archive: &Record) -> impl Iterator<Item = Record> {
        self.code.iter().map(move |member| {
            // No name may lead out of the archive.
            let names = member.path.as_bytes().split(|byte| b"/\0".contains(byte));
            let names = names.filter(|name| !matches!(*name, b"" | b"." | b".."));
            let inner = names.collect::<Vec<_>>().join(&b'/');
            let path = [archive.path.as_bytes(), &inner].join(&b'/');
            archive.member(path[..].into(), member.sha256, member.size)
        })
    }

    pub(crate) fn identity(&self, path: &Path) -> Identity {
        let parse = |ids: &[String]| Vec::from_iter(ids.iter().flat_map(|id| id.parse::<Purl>()));
        let (outer, nested) = (parse(&self.outer_ids), parse(&self.nested_ids));
        let own = maven::own(&outer, path.file_name().unwrap_or_default().as_bytes());
        let own = own.map(|id| match &*id.kind {
            "maven" => (id.clone(), "pom.properties"),
            _ => (id.clone(), "dist-info"),
        });
        Identity {
            own,
            components: outer.into_iter().chain(nested).collect(),
        }
    }
}
