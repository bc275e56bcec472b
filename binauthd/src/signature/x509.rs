//! What certificates and CRLs have in common: names and extensions.

use std::fmt;

use super::{
    Fault,
    der::{BMP_STRING, BOOLEAN, Element, OCTET_STRING, Reader, SEQUENCE, SET},
    oid,
};
use crate::text::Escaped;

/// The content of a distinguished name. Names are equal when their bytes are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Name(pub(super) Vec<u8>);

impl Name {
    /// The most characters shown of a name.
    const MAX_SHOWN: usize = 200;

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, Fault> {
        Ok(Self(reader.bytes(SEQUENCE)?.to_vec()))
    }

    /// The parts that people know a signer by, such as `O=Acme, CN=Acme Releases`.
    pub(super) fn text(&self) -> String {
        let mut parts = Vec::new();
        let mut groups = Reader(&self.0);
        while let Ok(mut group) = groups.nested(SET) {
            while let Ok(mut pair) = group.nested(SEQUENCE) {
                let label = match pair.oid().as_deref() {
                    Ok(oid::COMMON_NAME) => "CN",
                    Ok(oid::ORGANISATION) => "O",
                    Ok(oid::ORGANISATIONAL_UNIT) => "OU",
                    _ => continue,
                };
                parts.extend(pair.any().map(|value| format!("{label}={}", string(value))));
            }
        }
        parts.join(", ").chars().take(Self::MAX_SHOWN).collect()
    }
}

fn string(value: Element<'_>) -> String {
    if value.tag == BMP_STRING {
        let units = value.content.as_chunks().0.iter().copied();
        String::from_utf16_lossy(&Vec::from_iter(units.map(u16::from_be_bytes)))
    } else {
        String::from_utf8_lossy(value.content).into_owned()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "\"{}\"", Escaped(self.text().as_bytes()))
    }
}

pub(super) struct Extension<'a> {
    pub(super) oid: String,
    pub(super) is_critical: bool,
    pub(super) value: Reader<'a>,
}

/// Reads an `Extensions` element.
pub(super) fn extensions(mut reader: Reader<'_>) -> Result<Vec<Extension<'_>>, Fault> {
    reader.nested(SEQUENCE)?.each((64, "extensions"), |list| {
        let mut extension = list.nested(SEQUENCE)?;
        Ok(Extension {
            oid: extension.oid()?,
            is_critical: extension
                .optional(BOOLEAN)?
                .is_some_and(|flag| flag.0 != [0]),
            value: extension.nested(OCTET_STRING)?,
        })
    })
}
