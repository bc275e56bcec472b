//! Other tools' allowlists, and our own, read and written.

mod directory;
mod fapolicyd;
mod fapolicyd_rules;
mod format;
mod ima;
mod json;
mod keylime;
mod locate;
mod santa;
mod sha256sum;
mod staged;
#[cfg(test)]
mod tests;

use std::{collections::HashSet, fs::File, io::Read, path::Path, sync::Arc};

use anyhow::Context;
use serde_json::Value;

use self::directory::Role;
pub(crate) use self::{format::Format, locate::compare_with_disk, staged::for_other_hosts};
use super::text_file::{read_text, without_comments};
use crate::policy::{Digest, Origin, RawPath, Record};

const MAX_LIST: u64 = 512 << 20;

/// An entry that could not be carried over.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Omitted {
    /// Such as a line number or a path.
    pub(crate) place: String,
    pub(crate) reason: &'static str,
}

impl Omitted {
    pub(crate) fn new(place: impl ToString, reason: &'static str) -> Self {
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
const IS_LINK: &str =
    "it is a symbolic link, which no record matches; list the file that it leads to";

/// What lists say, with paths as they are written.
#[derive(Debug)]
pub(crate) struct List {
    pub(crate) records: Vec<Record>,
    pub(crate) bans: Vec<Digest>,
    pub(crate) omitted: Vec<Omitted>,
    format: Format,
    origin: Arc<Origin>,
    file: String,
    /// The paths that were written relative to the working directory.
    relative: HashSet<RawPath>,
    earlier_rules: fapolicyd_rules::Earlier,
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
            relative: HashSet::new(),
            earlier_rules: Default::default(),
        }
    }

    /// Reads a file, the lists in a directory, or standard input for `-`.
    pub(crate) fn read(&mut self, path: &Path) -> anyhow::Result<()> {
        if path == "-" {
            return self.read_from("standard input".into(), Role::Any, std::io::stdin());
        }
        let unreadable = |path: &Path| format!("cannot read {}", RawPath::from(path));
        let found = if path.is_dir() {
            directory::lists(path, self.format).with_context(|| unreadable(path))?
        } else {
            vec![(path.to_owned(), Ok(Role::Any))]
        };
        for (path, role) in found {
            let name = RawPath::from(path.as_path()).to_string();
            match role {
                Ok(role) => {
                    let file = File::open(&path).with_context(|| unreadable(&path))?;
                    self.read_from(name, role, file)?;
                }
                Err(reason) => self.omitted.push(Omitted::new(name, reason)),
            }
        }
        Ok(())
    }

    fn read_from(&mut self, name: String, role: Role, file: impl Read) -> anyhow::Result<()> {
        self.file = name;
        let parsed = read_text(file, MAX_LIST).and_then(|text| match self.format {
            Format::Sha256sum => sha256sum::read(&text, self),
            Format::Fapolicyd => fapolicyd::read(&text, role, self),
            Format::Santa => santa::read(&without_comments(text), self),
            Format::Keylime => keylime::read(&without_comments(text), self),
            Format::Ima => ima::read(&text, self),
            Format::Json => json::read(&without_comments(text), self),
        });
        parsed.with_context(|| format!("cannot read {} as {}", self.file, self.format.name()))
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

/// Whether JSON says nothing here.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(keys) => keys.is_empty(),
        Value::String(text) => text.is_empty(),
        other => other.is_null(),
    }
}
