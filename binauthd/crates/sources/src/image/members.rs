//! Walks a tar stream. The tar crate's own walk cuts extended attributes at a newline byte, which
//! a capability mask may hold, and rejects the unpadded last member that runtimes accept.

use std::{
    collections::BTreeMap,
    io::{self, Read},
};

use anyhow::{Context, bail, ensure};
use binauth_host::inspect::capability_mask;
use binauth_policy::Privileges;
use tar::{EntryType, Header};

use crate::archive::stream::{Exactly, drain};

const BLOCK: u64 = 512;
const MAX_EXTENSIONS: u64 = 1 << 20;

pub(super) struct Member {
    pub(super) kind: EntryType,
    pub(super) name: Vec<u8>,
    pub(super) target: Vec<u8>,
    pub(super) mode: u32,
    pub(super) privileges: Privileges,
    size: u64,
}

type Extensions = BTreeMap<Vec<u8>, Vec<u8>>;

/// Visits every member with its content, and stops at the end marker.
pub(super) fn for_each(
    mut data: impl Read,
    mut visit: impl FnMut(Member, &mut dyn Read) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let (mut extensions, mut extended) = (Extensions::new(), 0);
    while let Some(header) = next_header(&mut data)? {
        let kind = header.entry_type();
        let mut size = header.entry_size()?;
        if b"xgLK".contains(&kind.as_byte()) {
            extended = size.saturating_add(extended + BLOCK);
            ensure!(extended <= MAX_EXTENSIONS, "a tar header exceeds 1 MiB");
            let mut text = Vec::new();
            Exactly::new(&mut data, size).read_to_end(&mut text)?;
            extend(&mut extensions, kind, &text).context("a tar header is damaged")?;
        } else {
            let member = describe(&header, std::mem::take(&mut extensions))?;
            (size, extended) = (member.size, 0);
            let mut content = Exactly::new(&mut data, size);
            visit(member, &mut content)?;
            drain(content)?;
        }
        drain((&mut data).take(size.wrapping_neg() % BLOCK))?;
    }
    Ok(())
}

fn next_header(data: &mut impl Read) -> anyhow::Result<Option<Header>> {
    let mut header = Header::new_old();
    let length = io::copy(&mut data.take(BLOCK), &mut &mut header.as_mut_bytes()[..])?;
    let bytes = &header.as_bytes()[..length as usize];
    if bytes.iter().all(|&byte| byte == 0) {
        return Ok(None);
    }
    ensure!(length == BLOCK, "it is truncated, or not a tar archive");
    let stated = header.cksum().ok();
    header.set_cksum();
    ensure!(
        stated == header.cksum().ok(),
        "it is damaged, or not a tar archive"
    );
    Ok(Some(header))
}

fn extend(extensions: &mut Extensions, kind: EntryType, mut text: &[u8]) -> Option<()> {
    let name = text.split(|&byte| byte == 0).next()?;
    match kind {
        EntryType::GNULongName => drop(extensions.insert(b"path".into(), name.into())),
        EntryType::GNULongLink => drop(extensions.insert(b"linkpath".into(), name.into())),
        // Each record is "LENGTH KEY=VALUE\n", and its length counts all of that.
        EntryType::XHeader => {
            while !text.is_empty() {
                let space = memchr::memchr(b' ', text)?;
                let (record, rest) = text.split_at_checked(number(&text[..space])? as usize)?;
                let pair = record.get(space + 1..)?.strip_suffix(b"\n")?;
                let (key, value) = pair.split_at(memchr::memchr(b'=', pair)?);
                extensions.insert(key.into(), value[1..].into());
                text = rest;
            }
        }
        _ => {}
    }
    Some(())
}

fn number(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

fn describe(header: &Header, extensions: Extensions) -> anyhow::Result<Member> {
    let kind = header.entry_type();
    if kind.is_gnu_sparse() || extensions.keys().any(|key| key.starts_with(b"GNU.sparse.")) {
        bail!("it has a sparse member, which the image format does not allow");
    }
    let text = |key: &str| extensions.get(key.as_bytes()).cloned();
    let extended = |key| text(key).and_then(|digits| number(&digits));
    // Some builders leave these fields blank, which runtimes read as zero.
    let id = |key, plain: io::Result<u64>| extended(key).or(plain.ok()).unwrap_or(0) as u32;
    let mode = header.mode().unwrap_or(0);
    let capabilities = text("SCHILY.xattr.security.capability").unwrap_or_default();
    let has_content = kind.is_file() || kind.is_contiguous();
    Ok(Member {
        kind: if has_content {
            EntryType::Regular
        } else {
            kind
        },
        name: text("path").unwrap_or_else(|| header.path_bytes().into()),
        target: text("linkpath")
            .unwrap_or_else(|| header.link_name_bytes().unwrap_or_default().into()),
        mode,
        privileges: Privileges::of_file(
            mode,
            id("uid", header.uid()),
            id("gid", header.gid()),
            capability_mask(&capabilities),
        ),
        size: if has_content {
            extended("size").unwrap_or(header.entry_size()?)
        } else {
            0
        },
    })
}
