//! The kernel's layout for a signature at the end of an ELF file: the CMS, a descriptor, a marker.

use std::io::{Read, Seek};

use goblin::elf::{Elf, header};

use super::{
    Error, FaultKind,
    image::{Image, Layout},
};

const MARKER: &[u8] = b"~Module signature appended~\n";
/// The start of `struct module_signature` for PKCS#7. The length of the CMS completes it.
const DESCRIPTOR: [u8; 8] = [0, 0, 2, 0, 0, 0, 0, 0];
const FOOTER_LEN: usize = DESCRIPTOR.len() + size_of::<u32>() + MARKER.len();

/// Only ELF files may end in a signature. An interpreter would run the signature's own bytes,
/// parts of which anyone can change.
pub(super) fn is_elf(head: &[u8]) -> bool {
    head.starts_with(header::ELFMAG)
}

pub(super) fn is_module(head: &[u8]) -> bool {
    Elf::parse_header(head).is_ok_and(|elf| elf.e_type == header::ET_REL)
}

/// Where the signature is. The tail is empty if there is none.
pub(super) fn layout(image: &mut Image<impl Read + Seek>) -> Result<Layout, Error> {
    let footer = image.tail(FOOTER_LEN as u64)?;
    let Some((descriptor, len)) = footer
        .strip_suffix(MARKER)
        .and_then(<[u8]>::split_last_chunk)
    else {
        return Ok(Layout::default());
    };
    if descriptor != DESCRIPTOR {
        return Err(FaultKind::Unsupported
            .because("the appended signature is not PKCS#7")
            .into());
    }
    let len = u64::from(u32::from_be_bytes(*len)) + FOOTER_LEN as u64;
    if len + header::SIZEOF_IDENT as u64 > image.len {
        return Err(FaultKind::Malformed
            .because("the signature is longer than the file")
            .into());
    }
    Ok(Layout {
        tail: image.tail(len)?,
        holes: Vec::new(),
    })
}

/// The CMS in a tail.
pub(super) fn signature(tail: &[u8]) -> Option<&[u8]> {
    tail.get(..tail.len().checked_sub(FOOTER_LEN)?)
}

/// The tail that holds `signature`.
pub(super) fn tail(signature: &[u8]) -> Vec<u8> {
    let len = (signature.len() as u32).to_be_bytes();
    [signature, &DESCRIPTOR, &len, MARKER].concat()
}
