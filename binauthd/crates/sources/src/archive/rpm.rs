//! An .rpm: a lead, a signature header, a header and a compressed cpio archive.

use std::{
    collections::HashMap,
    io::{BufRead, Read},
    path::PathBuf,
};

use anyhow::{Context, ensure};
use binauth_policy::RawPath;
use rustix::fs::FileType;

use super::{
    Archive, Payload, Scripts,
    rpm_files::{Files, Member},
    rpm_header::Header,
    stream::{Exactly, MAX_EXPANDED, TOO_LARGE, decompress, drain},
};
use crate::rpmdb;

pub(super) const MAGIC: &[u8] = &[0xed, 0xab, 0xee, 0xdb];
const LEAD_SIZE: u64 = 96;

const NAME: u32 = 1000;
const VERSION: u32 = 1001;
const RELEASE: u32 = 1002;
const EPOCH: u32 = 1003;
const ARCH: u32 = 1022;
const SOURCE_RPM: u32 = 1044;
const REQUIREMENTS: u32 = 1049;
const PREFIXES: u32 = 1098;
const PAYLOAD_COMPRESSOR: u32 = 1125;

pub(super) fn read(mut file: impl BufRead, empty: Payload) -> anyhow::Result<Archive> {
    drain(Exactly::new(&mut file, LEAD_SIZE))?;
    let signature = Header::read(&mut file)?;
    drain(Exactly::new(&mut file, signature.padding()))?;
    let header = Header::read(&mut file)?;
    let text = |tag| {
        let text = header.text(tag).filter(|text| text.len() <= 400);
        text.context("its header lacks a name, version or architecture")
    };
    let package = rpmdb::package(
        &text(NAME)?,
        header.number(EPOCH).unwrap_or(0),
        &format!("{}-{}", text(VERSION)?, text(RELEASE)?),
        &text(ARCH)?,
        &text(SOURCE_RPM).ok().context("it is a source package")?,
    );
    ensure!(
        !header
            .texts(REQUIREMENTS)
            .any(|name| name == b"rpmlib(PayloadAlignment)"),
        "its payload is aligned, which is not supported"
    );
    // Without the tag, rpm reads through zlib, which lets uncompressed data pass.
    let is_gzip = file.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    let method = header.text(PAYLOAD_COMPRESSOR);
    let method = method
        .as_deref()
        .unwrap_or(if is_gzip { "gzip" } else { "" });
    Ok(Archive {
        package,
        payload: payload(empty, &Files::of(&header), decompress(method, file)?)?,
        scripts: Scripts {
            move_directories: header.text(PREFIXES).is_some(),
            ..Scripts::default()
        },
    })
}

const DAMAGED: &str = "its payload is damaged";

fn hexadecimal(digits: &[u8]) -> anyhow::Result<u32> {
    let bytes = hex::FromHex::from_hex(digits);
    bytes.map(u32::from_be_bytes).context(DAMAGED)
}

/// A cpio header in the "new ASCII" format, or rpm's short one.
fn read_member(mut data: impl Read, files: &Files<'_>) -> anyhow::Result<Member> {
    let mut header = [0; 110];
    data.read_exact(&mut header[..16])?;
    if header.starts_with(b"07070X") {
        let index = hexadecimal(&header[6..14])?;
        return files.member(index as usize).context(DAMAGED);
    }
    data.read_exact(&mut header[16..])?;
    let fields = header.strip_prefix(b"070701").context(DAMAGED)?;
    let field = |index: usize| hexadecimal(&fields[index * 8..][..8]);
    let name_size = field(11)? as usize;
    ensure!(
        name_size <= RawPath::MAX_LEN,
        "a member's name is too long for a path"
    );
    let mut name = vec![0; (header.len() + name_size).next_multiple_of(4) - header.len()];
    data.read_exact(&mut name)?;
    name.truncate(name_size.saturating_sub(1));
    Ok(Member {
        name,
        inode: field(0)?.into(),
        mode: field(1)?,
        has_other_names: field(4)? > 1,
        size: field(6)?.into(),
    })
}

fn payload(
    mut payload: Payload,
    files: &Files<'_>,
    mut data: impl Read,
) -> anyhow::Result<Payload> {
    // Of an inode's names, only the last comes with the content.
    let mut earlier_names = HashMap::<u64, Vec<PathBuf>>::new();
    loop {
        let member = read_member(&mut data, files)?;
        ensure!(member.size <= MAX_EXPANDED, TOO_LARGE);
        if member.name == b"TRAILER!!!" {
            drain(data)?;
            return Ok(payload);
        }
        let path = payload.admit(&member.name)?;
        let mut content = Exactly::new(&mut data, member.size.next_multiple_of(4));
        match FileType::from_raw_mode(member.mode) {
            FileType::RegularFile if member.has_other_names && member.size == 0 => {
                payload.add_file(path.clone(), member.mode, 0, &mut content)?;
                earlier_names.entry(member.inode).or_default().push(path);
            }
            FileType::RegularFile => {
                payload.add_file(path.clone(), member.mode, member.size, &mut content)?;
                for name in earlier_names.remove(&member.inode).unwrap_or_default() {
                    payload.code.remove(&name);
                    payload.add_hard_link(name, &path);
                }
            }
            FileType::Symlink => {
                let mut target = vec![0; (member.size as usize).min(RawPath::MAX_LEN)];
                content.read_exact(&mut target)?;
                payload.add_symlink(path, &target);
            }
            _ => {}
        }
        drain(content)?;
    }
}
