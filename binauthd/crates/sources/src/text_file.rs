//! Reads a text file that a person may have saved.

use std::io::Read;

use anyhow::ensure;

/// A whole file of at most `limit` bytes, without its byte order mark.
pub(crate) fn read_text(file: impl Read, limit: u64) -> anyhow::Result<Vec<u8>> {
    let mut text = Vec::new();
    file.take(limit + 1).read_to_end(&mut text)?;
    ensure!(
        text.len() as u64 <= limit,
        "it is larger than {} MiB",
        limit >> 20
    );
    ensure!(
        !matches!(text[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]),
        "it is UTF-16; save it as UTF-8"
    );
    ensure!(
        text.contains(&b'\n') || text.ends_with(b"\0") || !text.trim_ascii().contains(&b'\r'),
        "its lines end in CR alone; save it with LF or CRLF"
    );
    if text.starts_with("\u{feff}".as_bytes()) {
        text.drain(..3);
    }
    Ok(text)
}

/// Blanks the lines that start with `#` or `//`, which no line of JSON does. Positions stay.
pub(crate) fn without_comments(mut text: Vec<u8>) -> Vec<u8> {
    for line in text.split_mut(|&byte| byte == b'\n') {
        if matches!(line.trim_ascii_start(), [b'#', ..] | [b'/', b'/', ..]) {
            line.fill(b' ');
        }
    }
    text
}
