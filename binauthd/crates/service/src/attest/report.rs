//! What `attest --json` prints, and whether it is genuine.

use std::{
    io::{BufRead, Read},
    str::FromStr,
};

use anyhow::{Context, bail, ensure};
use binauth_host::tpm::{AttestationKey, Quote};
use binauth_policy::{Digest, config::attestation::Pcr};
use serde::{Deserialize, Serialize};

use super::{
    Kind, Line,
    entry::{VERSION, extended},
};

const MAX_LEN: u64 = 128 << 20;

/// Long enough not to be guessed, and short enough for any TPM.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Nonce(#[serde(serialize_with = "hex::serialize")] pub Vec<u8>);

impl FromStr for Nonce {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = hex::decode(text.trim()).ok();
        let bytes = bytes.filter(|bytes| (8..=32).contains(&bytes.len()));
        bytes
            .map(Self)
            .ok_or("expected 8 to 32 bytes in hex, as from `openssl rand -hex 16`")
    }
}

impl TryFrom<String> for Nonce {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// The last line. A verifier believes only its quote.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename = "end")]
pub struct End {
    pub entries: usize,
    pub complete: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quote: Option<Quote>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Part {
    End(End),
    Line(Box<Line>),
}

#[derive(Debug)]
pub struct Report {
    pub lines: Vec<Line>,
    pub end: End,
}

/// The values that the verifying machine supplies itself. A host that could choose the PCR or its
/// first value could begin a clean list at any time.
pub struct Expected {
    pub key: AttestationKey,
    pub nonce: Nonce,
    pub pcr: Pcr,
    /// `None` for what any boot may leave in the PCR.
    pub start: Option<Digest>,
}

impl Expected {
    fn may_start_at(&self, value: Digest) -> bool {
        const ZEROS: Digest = Digest([0; 32]);
        // With measured boot, systemd extends this word in the initrd. No entry has its digest, so
        // it cannot hide an earlier list.
        let separated = extended(ZEROS, Digest::of(b"os-separator"));
        self.start
            .map_or([ZEROS, separated].contains(&value), |start| start == value)
    }
}

impl Report {
    pub fn new(lines: Vec<Line>, quote: Option<Quote>) -> Self {
        let end = End {
            entries: lines.len(),
            complete: lines.iter().all(|line| line.entry.kind != Kind::Gap),
            quote,
        };
        Self { lines, end }
    }

    pub(crate) fn into_parts(self) -> impl Iterator<Item = Part> {
        let lines = self.lines.into_iter().map(|line| Part::Line(line.into()));
        lines.chain([Part::End(self.end)])
    }

    pub fn read(input: impl BufRead) -> anyhow::Result<Self> {
        let (mut input, mut lines, mut end) = (Read::take(input, MAX_LEN), Vec::new(), None);
        for (number, text) in (1..).zip((&mut input).split(b'\n')) {
            let text = text?;
            let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&text);
            if text.trim_ascii().is_empty() {
                continue;
            }
            ensure!(end.is_none(), "line {number} follows the end of the report");
            match serde_json::from_slice(text) {
                Ok(Part::Line(line)) => match line.entry.version {
                    None | Some(VERSION) => lines.push(*line),
                    Some(other) => bail!(
                        "its format is version {other}, and this binauth reads version {VERSION}"
                    ),
                },
                Ok(Part::End(last)) => end = Some(last),
                Err(_) => bail!("line {number} is cut short, or not from `binauth attest --json`"),
            }
        }
        ensure!(input.limit() > 0, "it is larger than 128 MiB");
        let end = end.context("its last line is missing")?;
        Ok(Self { lines, end })
    }

    /// Replays the chain, and holds its end against the quote.
    pub fn authenticate(&self, expected: &Expected) -> anyhow::Result<()> {
        let quote = self.end.quote.as_ref();
        let quote = quote.context("it has no quote; make it with `binauth attest --nonce`")?;
        let first = self.lines.first().map(|line| &line.entry);
        let start = first.filter(|entry| entry.kind == Kind::Start);
        let start = start
            .and_then(|entry| entry.sha256)
            .context("its first entry is missing")?;
        ensure!(
            expected.may_start_at(start),
            "the PCR held {start} before the list began, so an earlier list may be hidden; if \
             booting puts that there, pass it with --start"
        );
        let mut value = start;
        for (number, line) in (1..).zip(&self.lines) {
            value = extended(value, line.entry.digest());
            ensure!(
                value == line.chain,
                "entry {number} was altered, or one before it was removed"
            );
        }
        quote.check(&expected.key, &expected.nonce.0, expected.pcr, value)
    }
}

#[cfg(test)]
mod tests {
    use binauth_host::tpm::emulator::Emulator;

    use super::*;
    use crate::attest::{Entry, List};

    #[test]
    fn a_list_may_begin_after_systemds_separator_and_after_nothing_else() {
        for (words, is_accepted) in [
            (&["os-separator"][..], true),
            (&["os-separator", "os-separator"], false),
            (&["an earlier list"], false),
        ] {
            let (emulator, stored) = (Emulator::start(), tempfile::NamedTempFile::new().unwrap());
            let (tpm, pcr) = (emulator.open(), Pcr::default());
            for word in words {
                tpm.extend(pcr, Digest::of(word.as_bytes())).unwrap();
            }
            let (mut list, start) = (List::open(stored.path()).unwrap(), tpm.read(pcr).unwrap());
            list.add(Entry::start(pcr, start, 1)).unwrap();
            tpm.extend(pcr, list.pending(start).unwrap().0[0]).unwrap();
            let mut expected = Expected {
                key: tpm.attestation_key().unwrap(),
                nonce: "0123456789abcdef".parse().unwrap(),
                pcr,
                start: None,
            };
            let quote = tpm.quote(pcr, &expected.nonce.0).unwrap();
            let report = Report::new(list.lines().unwrap(), Some(quote));
            assert_eq!(
                report.authenticate(&expected).is_ok(),
                is_accepted,
                "{words:?}"
            );
            expected.start = Some(start);
            report.authenticate(&expected).unwrap();
        }
    }
}
