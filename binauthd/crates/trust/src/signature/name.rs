//! Distinguished names, which say who holds a certificate and who issued it.

use std::fmt;

use binauth_policy::text::Escaped;

use super::{
    Fault,
    der::{BMP_STRING, Element, Reader, SEQUENCE, SET, UTF8_STRING},
    oid,
};

const PRINTABLE_STRING: u8 = 0x13;
const TELETEX_STRING: u8 = 0x14;
const IA5_STRING: u8 = 0x16;
const VISIBLE_STRING: u8 = 0x1a;
const UNIVERSAL_STRING: u8 = 0x1c;

/// Two names are equal whatever their string types, letter case and spacing (RFC 5280, 7.1).
#[derive(Clone, Debug)]
pub(super) struct Name {
    /// The content of the name's `SEQUENCE`, as it was written.
    pub(super) der: Vec<u8>,
    /// The attributes of each part, in order. `None` if the name is not well formed.
    normal: Option<Vec<Vec<(String, Value)>>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Value {
    Text(String),
    Other(Vec<u8>),
}

impl Name {
    /// The most characters shown of a name.
    const MAX_SHOWN: usize = 200;
    const MAX_PARTS: (usize, &str) = (64, "parts of a name");

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, Fault> {
        let parts = reader.nested(SEQUENCE)?;
        Ok(Self {
            der: parts.0.to_vec(),
            normal: parts.each(Self::MAX_PARTS, normal_part).ok(),
        })
    }

    /// The parts that people know a signer by, such as `O=Acme, CN=Acme Releases`.
    pub(super) fn text(&self) -> String {
        let mut parts = Vec::new();
        let mut groups = Reader(&self.der);
        while let Ok(mut group) = groups.nested(SET) {
            while let Ok(mut pair) = group.nested(SEQUENCE) {
                let label = match pair.oid().as_deref() {
                    Ok(oid::COMMON_NAME) => "CN",
                    Ok(oid::ORGANISATION) => "O",
                    Ok(oid::ORGANISATIONAL_UNIT) => "OU",
                    _ => continue,
                };
                let Ok(value) = pair.any() else { continue };
                let lossy = || String::from_utf8_lossy(value.content).into_owned();
                parts.push(format!("{label}={}", decode(value).unwrap_or_else(lossy)));
            }
        }
        parts.join(", ").chars().take(Self::MAX_SHOWN).collect()
    }
}

fn normal_part(parts: &mut Reader<'_>) -> Result<Vec<(String, Value)>, Fault> {
    let mut attributes = parts.nested(SET)?.each(Name::MAX_PARTS, |part| {
        let mut pair = part.nested(SEQUENCE)?;
        let (kind, value) = (pair.oid()?, pair.any()?);
        let value = match decode(value) {
            Some(text) => {
                let words: Vec<_> = text.split_whitespace().map(str::to_lowercase).collect();
                Value::Text(words.join(" "))
            }
            None => Value::Other(value.encoded.to_vec()),
        };
        Ok((kind, value))
    })?;
    attributes.sort();
    Ok(attributes)
}

/// The text of any of ASN.1's string types.
fn decode(Element { tag, content, .. }: Element<'_>) -> Option<String> {
    match (tag, content.as_chunks(), content.as_chunks()) {
        (UTF8_STRING, ..) => String::from_utf8(content.to_vec()).ok(),
        // Authorities write Latin-1 into a TeletexString.
        (PRINTABLE_STRING | TELETEX_STRING | IA5_STRING | VISIBLE_STRING, ..) => {
            Some(content.iter().copied().map(char::from).collect())
        }
        (BMP_STRING, (pairs, []), _) => {
            let units = pairs.iter().copied().map(u16::from_be_bytes);
            char::decode_utf16(units).map(Result::ok).collect()
        }
        (UNIVERSAL_STRING, _, (quads, [])) => {
            let points = quads.iter().copied().map(u32::from_be_bytes);
            points.map(char::from_u32).collect()
        }
        _ => None,
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.der == other.der || self.normal.is_some() && self.normal == other.normal
    }
}

impl Eq for Name {}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "\"{}\"", Escaped(self.text().as_bytes()))
    }
}
