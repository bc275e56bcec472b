//! A list as it is being read, and what the readers of all formats share.

use std::{collections::HashSet, sync::Arc};

use binauth_policy::{Digest, Origin, RawPath, Record};
use serde_json::Value;

use super::{fapolicyd_state::RulesSoFar, format::Format};

/// Those to be written, in the policy's order.
pub(super) type Records<'a> = &'a mut dyn Iterator<Item = anyhow::Result<Record>>;

/// An entry that could not be carried over.
#[derive(Debug, PartialEq, Eq)]
pub struct Omitted {
    /// Such as a line number or a path.
    pub place: String,
    pub reason: &'static str,
}

impl Omitted {
    pub fn new(place: impl ToString, reason: &'static str) -> Self {
        Self {
            place: place.to_string(),
            reason,
        }
    }
}

/// What an entry comes to: nothing more to do, or the reason for leaving it out.
pub(super) type Parsed = Result<(), &'static str>;

pub(super) const MALFORMED: &str = "not an entry of this format";

pub(super) const OTHER_ALGORITHM: &str = "its digest is not SHA-256";

pub(super) const NOT_A_FILE: &str = "it does not name a file by its absolute path";

pub(super) const IS_LINK: &str =
    "it is a symbolic link, which no record matches; list the file that it leads to";

/// What lists say, with paths as they are written.
#[derive(Debug)]
pub struct List {
    pub records: Vec<Record>,
    pub bans: Vec<Digest>,
    pub omitted: Vec<Omitted>,
    pub(super) format: Format,
    pub(super) origin: Arc<Origin>,
    pub(super) file: String,
    /// The paths that were written relative to the working directory.
    pub(super) relative: HashSet<RawPath>,
    pub(super) earlier_rules: RulesSoFar,
}

impl List {
    pub fn new(format: Format, id: Option<String>) -> Self {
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

    /// Parses each line that is neither blank nor a comment, without its indentation and CR.
    pub(super) fn each_line(
        &mut self,
        text: &[u8],
        mut parse: impl FnMut(&mut Self, &[u8]) -> Parsed,
    ) {
        for (index, line) in text.split(|&byte| byte == b'\n').enumerate() {
            let line = line.strip_suffix(b"\r").unwrap_or(line).trim_ascii_start();
            if !line.is_empty() && !line.starts_with(b"#") {
                let parsed = parse(self, line);
                self.note(format_args!("line {}", index + 1), parsed);
            }
        }
    }

    pub(super) fn note(&mut self, place: impl std::fmt::Display, parsed: Parsed) {
        if let Err(reason) = parsed {
            self.omitted
                .push(Omitted::new(format_args!("{}, {place}", self.file), reason));
        }
    }

    pub(super) fn allow(&mut self, path: &[u8], sha256: Digest, size: Option<u64>) -> Parsed {
        if !path.starts_with(b"/")
            || path.ends_with(b"/")
            || path.contains(&0)
            || path.len() > RawPath::MAX_LEN
        {
            return Err(NOT_A_FILE);
        }
        self.records
            .push(Record::new(path.into(), sha256, size, self.origin.clone()));
        Ok(())
    }

    pub(super) fn allow_anywhere(&mut self, sha256: Digest) {
        let record = Record::new(RawPath::default(), sha256, None, self.origin.clone());
        self.records.push(Record {
            any_location: true,
            ..record
        });
    }
}

/// Takes 64 hex digits, with `sha256:` before them or no algorithm at all.
pub(super) fn parse_digest(text: &[u8]) -> Result<Digest, &'static str> {
    let text = str::from_utf8(text).map_err(|_| MALFORMED)?;
    let (algorithm, digits) = text.rsplit_once(':').unwrap_or(("sha256", text));
    if digits.len() < 32 || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Err(MALFORMED);
    }
    if !algorithm.eq_ignore_ascii_case("sha256") {
        return Err(OTHER_ALGORITHM);
    }
    digits.parse().map_err(|_| OTHER_ALGORITHM)
}

/// The text before and after the first blank.
pub(super) fn first_word(text: &[u8]) -> Result<(&[u8], &[u8]), &'static str> {
    let blank = text
        .iter()
        .position(u8::is_ascii_whitespace)
        .ok_or(MALFORMED)?;
    Ok((&text[..blank], &text[blank + 1..]))
}

/// Whether JSON says nothing here.
pub(super) fn is_empty(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(keys) => keys.is_empty(),
        Value::String(text) => text.is_empty(),
        other => other.is_null(),
    }
}
