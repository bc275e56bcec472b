//! The file of one change: a header line, and then a line for each step.

use std::io::{self, BufRead, Read, Seek, Write};

use binauth_policy::{Digest, Hasher, Item};
use serde::{Deserialize, Serialize};

use super::{entry::Entry, step::Step};
use crate::control::wire::MAX_LINE;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    binauth_history: u32,
    /// The digest of the header before it, unless the chain starts here.
    pub(super) previous: Option<Digest>,
    /// The digest of the rest of the file.
    pub(super) steps: Digest,
    /// Its length, in digits that do not vary in number.
    steps_len: String,
    /// It came with a backup that did not vouch for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_doubtful: bool,
    pub(super) entry: Entry,
}

impl Header {
    pub(super) fn new(previous: Option<Digest>, entry: Entry) -> Self {
        Self {
            binauth_history: VERSION,
            previous,
            steps: Digest([0; 32]),
            steps_len: digits(0),
            is_doubtful: false,
            entry,
        }
    }

    pub(super) fn steps_len(&self) -> u64 {
        self.steps_len.parse().unwrap_or(0)
    }
}

fn digits(length: u64) -> String {
    format!("{length:020}")
}

fn line(value: &impl Serialize, buffer: &mut Vec<u8>) -> io::Result<()> {
    buffer.clear();
    serde_json::to_writer(&mut *buffer, value)?;
    buffer.push(b'\n');
    Ok(())
}

/// Gives the digest of the header.
pub(super) fn write<'a>(
    out: &mut (impl Write + Seek),
    mut header: Header,
    steps: impl Iterator<Item = Step<&'a Item>>,
) -> io::Result<Digest> {
    // The steps can be too many to hold, so the header is written again once they are known.
    let (mut buffer, mut hasher) = (Vec::new(), Hasher::new());
    line(&header, &mut buffer)?;
    out.write_all(&buffer)?;
    for step in steps {
        line(&step, &mut buffer)?;
        hasher.update(&buffer);
        out.write_all(&buffer)?;
    }
    let (digest, length) = hasher.finish();
    (header.steps, header.steps_len) = (digest, digits(length));
    line(&header, &mut buffer)?;
    out.rewind()?;
    out.write_all(&buffer)?;
    Ok(Digest::of(&buffer))
}

/// Gives the header, its digest and its length.
pub(super) fn read_header(file: impl BufRead) -> io::Result<(Header, Digest, u64)> {
    let mut line = Vec::new();
    Read::take(file, MAX_LINE).read_until(b'\n', &mut line)?;
    Ok((
        serde_json::from_slice(&line)?,
        Digest::of(&line),
        line.len() as u64,
    ))
}
