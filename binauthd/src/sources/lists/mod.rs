//! Other tools' allowlists, and our own, read and written.

mod fapolicyd;
mod ima;
mod json;
mod keylime;
mod locate;
mod santa;
mod sha256sum;
#[cfg(test)]
mod tests;

use std::{
    fs::File,
    io::{Read, Write},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, ensure};
use walkdir::WalkDir;

pub(crate) use self::locate::compare_with_disk;
use crate::policy::{Digest, Origin, RawPath, Record};

const MAX_LIST: u64 = 512 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Sha256sum,
    Fapolicyd,
    Santa,
    Keylime,
    Ima,
    Json,
}

impl Format {
    pub(crate) const ALL: [Self; 6] = [
        Self::Sha256sum,
        Self::Fapolicyd,
        Self::Santa,
        Self::Keylime,
        Self::Ima,
        Self::Json,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Sha256sum => "sha256sum",
            Self::Fapolicyd => "fapolicyd",
            Self::Santa => "santa",
            Self::Keylime => "keylime",
            Self::Ima => "ima",
            Self::Json => "json",
        }
    }

    /// Writes what the format can express, and returns the rest.
    pub(crate) fn write(
        self,
        records: &[Record],
        bans: &[Digest],
        out: &mut dyn Write,
    ) -> anyhow::Result<Vec<Omitted>> {
        let mut omitted = Vec::new();
        let mut with_path = || {
            let pathless = records.iter().filter(|record| record.path.is_empty());
            omitted.extend(pathless.map(|record| Omitted::new(record.sha256, "it has no path")));
            omitted.extend(
                bans.iter()
                    .map(|ban| Omitted::new(ban, "the format cannot express a ban")),
            );
            let mut located =
                Vec::from_iter(records.iter().filter(|record| !record.path.is_empty()));
            located.dedup_by_key(|record| (&record.path, record.sha256));
            located
        };
        match self {
            Self::Sha256sum => sha256sum::write(&with_path(), out)?,
            Self::Fapolicyd => fapolicyd::write(&with_path(), out, &mut omitted)?,
            Self::Keylime => keylime::write(&with_path(), out)?,
            Self::Ima => ima::write(&with_path(), out, &mut omitted)?,
            Self::Santa => santa::write(records, bans, out)?,
            Self::Json => json::write(records, bans, out)?,
        }
        Ok(omitted)
    }
}

/// An entry that could not be carried over.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Omitted {
    /// Such as a line number or a path.
    pub(crate) place: String,
    pub(crate) reason: &'static str,
}

impl Omitted {
    fn new(place: impl ToString, reason: &'static str) -> Self {
        Self {
            place: place.to_string(),
            reason,
        }
    }
}

/// What an entry comes to: nothing more to do, or the reason for leaving it out.
type Parsed = Result<(), &'static str>;

const MALFORMED: &str = "not an entry of this format";
const OTHER_ALGORITHM: &str = "its digest is not SHA-256";
const NOT_A_FILE: &str = "it does not name a file by its absolute path";

/// What lists say, with paths as they are written.
#[derive(Debug)]
pub(crate) struct List {
    pub(crate) records: Vec<Record>,
    pub(crate) bans: Vec<Digest>,
    pub(crate) omitted: Vec<Omitted>,
    format: Format,
    origin: Arc<Origin>,
    file: String,
}

impl List {
    pub(crate) fn new(format: Format, id: Option<String>) -> Self {
        let id = id.unwrap_or_else(|| format!("pkg:generic/imported/{}", format.name()));
        Self {
            records: Vec::new(),
            bans: Vec::new(),
            omitted: Vec::new(),
            format,
            origin: Origin::new(id, format.name()).into(),
            file: String::new(),
        }
    }

    /// Reads a file, every file below a directory, or standard input for `-`.
    pub(crate) fn read(&mut self, path: &Path) -> anyhow::Result<()> {
        if path == "-" {
            return self.read_from("standard input".into(), std::io::stdin());
        }
        for entry in WalkDir::new(path).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() || entry.depth() == 0 && !entry.path().is_dir() {
                let name = RawPath::from(entry.path()).to_string();
                let file =
                    File::open(entry.path()).with_context(|| format!("cannot read {name}"))?;
                self.read_from(name, file)?;
            }
        }
        Ok(())
    }

    fn read_from(&mut self, name: String, file: impl Read) -> anyhow::Result<()> {
        self.file = name;
        let parse = match self.format {
            Format::Sha256sum => sha256sum::read,
            Format::Fapolicyd => fapolicyd::read,
            Format::Santa => santa::read,
            Format::Keylime => keylime::read,
            Format::Ima => ima::read,
            Format::Json => json::read,
        };
        (read_text(file, MAX_LIST).and_then(|text| parse(&text, self)))
            .with_context(|| format!("cannot read {} as {}", self.file, self.format.name()))
    }

    /// Parses each line that is neither blank nor a comment, without its indentation and CR.
    fn each_line(&mut self, text: &[u8], mut parse: impl FnMut(&mut Self, &[u8]) -> Parsed) {
        for (index, line) in text.split(|&byte| byte == b'\n').enumerate() {
            let line = line.strip_suffix(b"\r").unwrap_or(line).trim_ascii_start();
            if !line.is_empty() && !line.starts_with(b"#") {
                let parsed = parse(self, line);
                self.note(format_args!("line {}", index + 1), parsed);
            }
        }
    }

    fn note(&mut self, place: impl std::fmt::Display, parsed: Parsed) {
        if let Err(reason) = parsed {
            (self.omitted).push(Omitted::new(format_args!("{}, {place}", self.file), reason));
        }
    }

    fn allow(&mut self, path: &[u8], sha256: Digest, size: Option<u64>) -> Parsed {
        if !path.starts_with(b"/")
            || path.ends_with(b"/")
            || path.contains(&0)
            || path.len() > RawPath::MAX_LEN
        {
            return Err(NOT_A_FILE);
        }
        (self.records).push(Record::new(path.into(), sha256, size, self.origin.clone()));
        Ok(())
    }

    fn allow_anywhere(&mut self, sha256: Digest) {
        let record = Record::new(RawPath::default(), sha256, None, self.origin.clone());
        self.records.push(Record {
            any_location: true,
            ..record
        });
    }
}

/// Takes 64 hex digits, with `sha256:` before them or no algorithm at all.
fn parse_digest(text: &[u8]) -> Result<Digest, &'static str> {
    let text = str::from_utf8(text).map_err(|_| MALFORMED)?;
    let (algorithm, digits) = text.rsplit_once(':').unwrap_or(("sha256", text));
    if digits.len() < 32 || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Err(MALFORMED);
    }
    let digest = digits
        .parse()
        .ok()
        .filter(|_| algorithm.eq_ignore_ascii_case("sha256"));
    digest.ok_or(OTHER_ALGORITHM)
}

/// The text before and after the first blank.
fn first_word(text: &[u8]) -> Result<(&[u8], &[u8]), &'static str> {
    let blank = text
        .iter()
        .position(u8::is_ascii_whitespace)
        .ok_or(MALFORMED)?;
    Ok((&text[..blank], &text[blank + 1..]))
}

/// A whole file of at most `limit` bytes, without its byte order mark.
pub(super) fn read_text(file: impl Read, limit: u64) -> anyhow::Result<Vec<u8>> {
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
