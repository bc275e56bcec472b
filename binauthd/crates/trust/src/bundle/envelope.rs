//! The bundle file: a version line, JSON lines, and a signature over those.

use std::{collections::BTreeSet, io::Cursor};

use binauth_policy::{
    Digest, Item, Record,
    text::{Escaped, json_line},
};
use jiff::Timestamp;
use memchr::memmem;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Bundle, Manifest, Refusal};
use crate::{
    TrustStore,
    signature::{self, Certificate, Chain, Claims, Fault, Signer},
};

const MAGIC: &str = "binauth-bundle ";
const VERSION: &str = "1";
const SIGNATURE_START: &[u8] = b"\n-----BEGIN ";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// The most bytes in a bundle's file, and in what a gzipped one expands to.
pub const MAX_LEN: u64 = 128 << 20;
/// The daemon sends all of them to the CLI as one message.
const MAX_BANS: usize = 100_000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Line<R> {
    Record(R),
    ImageFile(R),
    Ban(Digest),
}

/// A bundle of which nothing has been parsed or believed yet.
pub struct Envelope {
    text: Vec<u8>,
    signed_len: usize,
}

fn malformed(why: impl ToString) -> Refusal {
    Refusal::Malformed(why.to_string())
}

impl Bundle {
    pub fn sign(&self, signer: &Signer) -> anyhow::Result<Vec<u8>> {
        let mut text = format!("{MAGIC}{VERSION}\n{}\n", json_line(&self.manifest)?);
        for item in &self.items {
            text += &json_line(&match item {
                Item::Record(record) => Line::Record(record),
                Item::ImageFile(record) => Line::ImageFile(record),
                Item::Ban(digest) => Line::Ban(*digest),
                _ => anyhow::bail!("a bundle holds only records and bans"),
            })?;
            text.push('\n');
        }
        let signature = signer.detached(Cursor::new(&text), &Claims::default())?;
        let layout = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        text += &pem::encode_config(&pem::Pem::new("CMS", signature), layout);
        anyhow::ensure!(
            text.len() as u64 <= MAX_LEN,
            "it is larger than {} MiB",
            MAX_LEN >> 20
        );
        Ok(text.into())
    }
}

impl Envelope {
    /// Takes the file as it was written, or with other line ends.
    pub fn open(file: &[u8]) -> Result<Self, Refusal> {
        let text = canonical(file);
        let first = text.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let version = first
            .strip_prefix(MAGIC.as_bytes())
            .ok_or_else(|| malformed(format_args!("it does not start with `{MAGIC}{VERSION}`")))?;
        if version != VERSION.as_bytes() {
            return Err(malformed(format_args!(
                "its format is version {}, and this binauth reads version {VERSION}",
                Escaped(&version[..version.len().min(16)])
            )));
        }
        let signed_len = memmem::find(&text, SIGNATURE_START)
            .map(|newline| newline + 1)
            .filter(|start| (text.len() - start) as u64 <= signature::MAX_LEN)
            .ok_or_else(|| malformed("it ends without a signature; it may be truncated"))?;
        Ok(Self { text, signed_len })
    }

    fn parts(&self) -> (&[u8], &[u8]) {
        self.text.split_at(self.signed_len)
    }

    /// The digest of the signed part, which is the same however the file is packed or signed.
    pub fn sha256(&self) -> Digest {
        Digest::of(self.parts().0)
    }

    /// The signer, who must be one that `store` trusts for bundles.
    pub fn verify(&self, store: &TrustStore, now: Timestamp) -> Result<Certificate, Refusal> {
        if !store.has_bundle_signer() {
            return Err(Refusal::NoSigner);
        }
        let (content, signature) = self.parts();
        store
            .verify_for_bundles(content, signature, now)
            .map_err(|error| {
                error
                    .downcast::<Fault>()
                    .map_or_else(malformed, Refusal::Signature)
            })
    }

    /// Who made the signature, which must be intact. Anyone can make one.
    pub fn claimed_signer(&self) -> Result<Certificate, Refusal> {
        Ok(self.claimed_chain()?.leaf)
    }

    /// The same, with the other certificates that the signature carries.
    pub fn claimed_chain(&self) -> Result<Chain, Refusal> {
        let (content, signature) = self.parts();
        let examined = match signature::examine(Cursor::new(content), Some(signature), &[]) {
            Err(signature::Error::Fault(fault)) => return Err(Refusal::Signature(fault)),
            examined => examined.map_err(malformed)?,
        };
        let intact = examined.accepted(|signature| Ok(signature.credentials.clone()));
        Ok(intact.map_err(Refusal::Signature)?.credentials.signer)
    }

    /// The lines after the first, with their numbers.
    fn lines(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let lines = self.parts().0.split_inclusive(|&byte| byte == b'\n');
        (1..).zip(lines).skip(1)
    }

    pub fn manifest(&self) -> Result<Manifest, Refusal> {
        let manifest: Manifest = parse(
            self.lines()
                .next()
                .ok_or_else(|| malformed("it has no manifest"))?,
        )?;
        match manifest.unknown.keys().next() {
            Some(key) => Err(malformed(format_args!(
                "it has the setting `{}`, which needs a later binauth",
                key.escape_debug()
            ))),
            None => Ok(manifest),
        }
    }

    pub fn bundle(&self) -> Result<Bundle, Refusal> {
        let items = self.lines().skip(1).map(|line| {
            let item = match parse::<Line<Record>>(line)? {
                Line::Record(record) => Item::Record(record),
                Line::ImageFile(record) => Item::ImageFile(record),
                Line::Ban(digest) => Item::Ban(digest),
            };
            item.any_record()
                .map_or(Ok(()), Record::validate)
                .map_err(|error| malformed(format_args!("line {}: {error}", line.0)))?;
            Ok(item)
        });
        let items: BTreeSet<_> = items.collect::<Result<_, Refusal>>()?;
        if items
            .iter()
            .filter(|item| matches!(item, Item::Ban(_)))
            .count()
            > MAX_BANS
        {
            return Err(malformed(format_args!("it has more than {MAX_BANS} bans")));
        }
        Ok(Bundle {
            manifest: self.manifest()?,
            items,
        })
    }
}

fn parse<T: DeserializeOwned>((number, line): (usize, &[u8])) -> Result<T, Refusal> {
    serde_json::from_slice(line).map_err(|error| malformed(format_args!("line {number}: {error}")))
}

/// Without a byte order mark, blank lines, or white space around a line.
fn canonical(file: &[u8]) -> Vec<u8> {
    let file = file.strip_prefix(BYTE_ORDER_MARK).unwrap_or(file);
    let lines = file
        .split(|byte| b"\r\n".contains(byte))
        .map(<[u8]>::trim_ascii);
    let mut text = Vec::with_capacity(file.len() + 1);
    for line in lines.filter(|line| !line.is_empty()) {
        text.extend_from_slice(line);
        text.push(b'\n');
    }
    text
}
