//! As much DER as signatures need. Elements borrow the input, because a signature covers the
//! bytes as they were written and not a re-encoding of them.

use jiff::{Timestamp, civil::DateTime, tz::Offset};

use super::{Fault, FaultKind};

pub(super) const BOOLEAN: u8 = 0x01;
pub(super) const INTEGER: u8 = 0x02;
pub(super) const BIT_STRING: u8 = 0x03;
pub(super) const OCTET_STRING: u8 = 0x04;
pub(super) const NULL: u8 = 0x05;
pub(super) const OID: u8 = 0x06;
pub(super) const UTF8_STRING: u8 = 0x0c;
pub(super) const UTC_TIME: u8 = 0x17;
pub(super) const GENERALIZED_TIME: u8 = 0x18;
pub(super) const BMP_STRING: u8 = 0x1e;
pub(super) const SEQUENCE: u8 = 0x30;
pub(super) const SET: u8 = 0x31;
/// `[0]` around a plain value.
pub(super) const PRIMITIVE_0: u8 = 0x80;
/// `[0]` around further elements.
pub(super) const FIELD_0: u8 = 0xa0;
pub(super) const FIELD_1: u8 = 0xa1;
pub(super) const FIELD_2: u8 = 0xa2;
pub(super) const FIELD_3: u8 = 0xa3;
/// In place of a length, in BER.
pub(super) const INDEFINITE: u8 = 0x80;

#[derive(Clone, Copy, Debug)]
pub(super) struct Element<'a> {
    pub(super) tag: u8,
    pub(super) content: &'a [u8],
    /// Tag, length and content.
    pub(super) encoded: &'a [u8],
}

/// The elements that are still to be read.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reader<'a>(pub(super) &'a [u8]);

fn bad(what: &str) -> Fault {
    FaultKind::Malformed.because(format_args!("not valid DER ({what})"))
}

pub(super) fn ber() -> Fault {
    FaultKind::Unsupported.because("it is BER, with an indefinite length; encode it as DER")
}

impl<'a> Reader<'a> {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn any(&mut self) -> Result<Element<'a>, Fault> {
        let short = || bad("it is cut short");
        let (&[tag, first], rest) = self.0.split_first_chunk().ok_or_else(short)?;
        let (len, rest) = match first {
            0..=0x7f => (first.into(), rest),
            0x81..=0x84 => {
                let (digits, rest) = rest
                    .split_at_checked((first - 0x80).into())
                    .ok_or_else(short)?;
                let push = |len: usize, digit: &u8| len << 8 | usize::from(*digit);
                (digits.iter().fold(0, push), rest)
            }
            INDEFINITE => return Err(ber()),
            _ => return Err(bad("a length is too large")),
        };
        let (content, rest) = rest.split_at_checked(len).ok_or_else(short)?;
        let encoded = &self.0[..self.0.len() - rest.len()];
        self.0 = rest;
        Ok(Element {
            tag,
            content,
            encoded,
        })
    }

    pub(super) fn element(&mut self, tag: u8) -> Result<Element<'a>, Fault> {
        Some(self.any()?)
            .filter(|element| element.tag == tag)
            .ok_or_else(|| bad("an element has the wrong type"))
    }

    pub(super) fn bytes(&mut self, tag: u8) -> Result<&'a [u8], Fault> {
        Ok(self.element(tag)?.content)
    }

    pub(super) fn nested(&mut self, tag: u8) -> Result<Self, Fault> {
        self.bytes(tag).map(Self)
    }

    pub(super) fn optional(&mut self, tag: u8) -> Result<Option<Self>, Fault> {
        (self.0.first() == Some(&tag))
            .then(|| self.nested(tag))
            .transpose()
    }

    /// A bit string, without its count of unused bits.
    pub(super) fn bits(&mut self) -> Result<&'a [u8], Fault> {
        self.bytes(BIT_STRING)?
            .get(1..)
            .ok_or_else(|| bad("a bit string is empty"))
    }

    pub(super) fn oid(&mut self) -> Result<String, Fault> {
        let bytes = self.bytes(OID)?;
        if bytes.len() > 64 || bytes.last().is_none_or(|last| last & 0x80 != 0) {
            return Err(bad("an identifier is too long or unfinished"));
        }
        let mut arcs = Vec::new();
        for digits in bytes.split_inclusive(|digit| digit & 0x80 == 0) {
            let push =
                |arc: u128, digit: &u8| Some(arc.checked_mul(128)? | u128::from(digit & 127));
            let mut arc = digits
                .iter()
                .try_fold(0, push)
                .ok_or_else(|| bad("an arc is huge"))?;
            if arcs.is_empty() {
                let top = (arc / 40).min(2);
                arcs.push(top.to_string());
                arc -= top * 40;
            }
            arcs.push(arc.to_string());
        }
        Ok(arcs.join("."))
    }

    /// The identifier of an `AlgorithmIdentifier`.
    pub(super) fn algorithm(&mut self) -> Result<String, Fault> {
        self.nested(SEQUENCE)?.oid()
    }

    /// To the second.
    pub(super) fn time(&mut self) -> Result<Timestamp, Fault> {
        let Element { tag, content, .. } = self.any()?;
        let century: &[u8] = match (tag, content) {
            (UTC_TIME, [b'0'..=b'4', .., b'Z']) => b"20",
            (UTC_TIME, [.., b'Z']) => b"19",
            (GENERALIZED_TIME, [.., b'Z']) => b"",
            _ => return Err(bad("a time is not in UTC")),
        };
        let digits: Vec<_> = century.iter().chain(content).copied().take(14).collect();
        DateTime::strptime("%Y%m%d%H%M%S", digits)
            // 9999-12-31, which stands for "never", is just past the end of `Timestamp`.
            .map(|time| Offset::UTC.to_timestamp(time).unwrap_or(Timestamp::MAX))
            .map_err(|_| bad("a time is impossible"))
    }

    /// Reads every remaining element with `read`, refusing more than `limit` of `what`.
    pub(super) fn each<T>(
        mut self,
        (limit, what): (usize, &str),
        mut read: impl FnMut(&mut Self) -> Result<T, Fault>,
    ) -> Result<Vec<T>, Fault> {
        let mut items = Vec::new();
        while !self.is_empty() {
            if items.len() == limit {
                return Err(FaultKind::Unsupported.because(format_args!("over {limit} {what}")));
            }
            items.push(read(&mut self)?);
        }
        Ok(items)
    }
}

/// An element whose content is `parts`, end to end.
pub(super) fn encode(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let len = content.len().to_be_bytes();
    let digits = &len[content.len().leading_zeros() as usize / 8..];
    let header = match content.len() {
        short @ 0..0x80 => vec![tag, short as u8],
        _ => [&[tag, 0x80 | digits.len() as u8], digits].concat(),
    };
    [header, content].concat()
}

/// A `SET OF`, whose members DER wants in order.
pub(super) fn encode_set(tag: u8, mut members: Vec<Vec<u8>>) -> Vec<u8> {
    members.sort();
    members.dedup();
    encode(tag, &[&members.concat()])
}

/// Takes one of our constants.
pub(super) fn encode_oid(dotted: &str) -> Vec<u8> {
    let mut arcs = dotted.split('.').filter_map(|arc| arc.parse::<u128>().ok());
    let first = arcs.by_ref().take(2).fold(0, |top, arc| top * 40 + arc);
    let mut content = Vec::new();
    for arc in [first].into_iter().chain(arcs) {
        for place in (0..=arc.max(1).ilog(128)).rev() {
            let more = if place == 0 { 0 } else { 0x80 };
            content.push((arc >> (7 * place)) as u8 & 0x7f | more);
        }
    }
    encode(OID, &[&content])
}
