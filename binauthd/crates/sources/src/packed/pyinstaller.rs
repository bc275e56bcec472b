//! The archive that PyInstaller adds to a one-file program. It ends with a table of contents and a
//! trailer, whose numbers are big-endian.

use std::io::Read;

use flate2::read::ZlibDecoder;

/// How far from a file's end the mark of an archive is looked for. A comment, ELF section headers
/// or a signature may follow it.
pub(super) const TAIL: u64 = 72 << 10;
pub(super) const MAGIC: &[u8] = b"MEI\x0c\x0b\x0a\x0b\x0e";
/// The magic, four numbers, and the name of Python's library.
const TRAILER_LEN: usize = 88;
/// The types of entry that become files: libraries, data and zip archives.
const UNPACKED: &[u8] = b"bxZ";

pub(super) struct Entry<'a> {
    pub(super) name: &'a [u8],
    stored: &'a [u8],
    is_compressed: bool,
}

impl Entry<'_> {
    pub(super) fn content(&self) -> Box<dyn Read + '_> {
        if self.is_compressed {
            Box::new(ZlibDecoder::new(self.stored))
        } else {
            Box::new(self.stored)
        }
    }
}

/// `None` if there is no such archive, and `Some(None)` if its table is damaged.
pub(super) fn entries(program: &[u8]) -> Option<Option<Vec<Entry<'_>>>> {
    let tail = program.len().saturating_sub(TAIL as usize);
    let start = tail + memchr::memmem::rfind(&program[tail..], MAGIC)?;
    let mut trailer = program.get(start + MAGIC.len()..start + TRAILER_LEN)?;
    let [len, table_offset, table_len, _python] = take_numbers(&mut trailer)?;
    // The loader alone has the magic too, among its constants.
    if table_offset + table_len + TRAILER_LEN != len {
        return None;
    }
    let archive = &program[(start + TRAILER_LEN).checked_sub(len)?..start];
    Some(table(archive, &archive[table_offset..]))
}

fn table<'a>(archive: &'a [u8], mut table: &'a [u8]) -> Option<Vec<Entry<'a>>> {
    let mut entries = Vec::new();
    while !table.is_empty() {
        let [entry_len, offset, stored_len, _expanded_len] = take_numbers(&mut table)?;
        let rest = table.split_off(..entry_len.checked_sub(16)?)?;
        let ([compression, kind], name) = rest.split_first_chunk()?;
        if UNPACKED.contains(kind) {
            entries.push(Entry {
                name: name.split(|&byte| byte == 0).next()?,
                stored: archive.get(offset..offset + stored_len)?,
                is_compressed: *compression != 0,
            });
        }
    }
    Some(entries)
}

fn take_numbers(bytes: &mut &[u8]) -> Option<[usize; 4]> {
    let words: [_; 4] = bytes.split_off(..16)?.as_chunks().0.try_into().ok()?;
    Some(words.map(|word| u32::from_be_bytes(word) as usize))
}
