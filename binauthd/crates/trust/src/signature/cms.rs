//! Reads CMS `SignedData` (RFC 5652) and checks the arithmetic of its signatures.

use super::{
    Certificate, Chain, Fault, FaultKind,
    algorithm::{Hash, Scheme},
    der::{
        self, Element, FIELD_0, FIELD_1, INTEGER, OCTET_STRING, PRIMITIVE_0, Reader, SEQUENCE, SET,
    },
    name::Name,
    oid,
};

/// The most signatures on one file, however they are nested.
pub(super) const MAX_SIGNATURES: usize = 16;
pub(super) const MAX_CERTIFICATES: usize = 16;

pub(super) struct SignedData<'a> {
    pub(super) content_type: String,
    pub(super) content: Option<Element<'a>>,
    certificates: Vec<Certificate>,
    pub(super) signers: Vec<SignerInfo<'a>>,
}

pub(super) struct SignerInfo<'a> {
    id: Element<'a>,
    digest_algorithm: String,
    signed: Option<Reader<'a>>,
    scheme: String,
    pub(super) signature: &'a [u8],
    unsigned: Reader<'a>,
}

/// What a signature is checked against.
pub(super) struct Content<'a> {
    pub(super) digest: &'a [u8],
    /// Needed only by a signature without signed attributes.
    pub(super) bytes: &'a [u8],
}

impl<'a> SignedData<'a> {
    /// Takes a `ContentInfo`. Only padding may follow it.
    pub(super) fn parse(der: &'a [u8]) -> Result<Self, Fault> {
        let mut input = Reader(der);
        let mut info = input.nested(SEQUENCE)?;
        if input.0.iter().any(|&byte| byte != 0) {
            return Err(FaultKind::Altered.because("data was added after the signature"));
        }
        if info.oid()? != oid::SIGNED_DATA {
            return Err(FaultKind::Malformed.because("not CMS signed data"));
        }
        let mut data = info.nested(FIELD_0)?.nested(SEQUENCE)?;
        data.bytes(INTEGER)?;
        data.bytes(SET)?;
        let mut encapsulated = data.nested(SEQUENCE)?;
        let content_type = encapsulated.oid()?;
        let content = encapsulated.optional(FIELD_0)?.map(|mut field| field.any());
        let offered = data.optional(FIELD_0)?.unwrap_or_default();
        let offered = offered.each((MAX_CERTIFICATES, "certificates"), Reader::any)?;
        data.optional(FIELD_1)?;
        Ok(Self {
            content_type,
            content: content.transpose()?,
            // Microsoft's timestamps also carry attribute certificates, under another tag.
            certificates: offered
                .iter()
                .filter(|element| element.tag == SEQUENCE)
                .map(|element| Certificate::parse(element.encoded))
                .collect::<Result<_, _>>()?,
            signers: data
                .nested(SET)?
                .each((MAX_SIGNATURES, "signatures"), SignerInfo::read)?,
        })
    }

    /// Checks that `signer` signed `content`, and says who that is. A signer that the signature
    /// does not carry, as in kernel modules, is looked for among `known`.
    pub(super) fn check(
        &self,
        signer: &SignerInfo<'_>,
        content: Content<'_>,
        known: &[Certificate],
    ) -> Result<Chain, Fault> {
        let hash = signer.hash()?;
        let attributes;
        let message = if let Some(signed) = signer.signed {
            let required = |oid| {
                let missing = || FaultKind::Malformed.because("a required attribute is missing");
                signer.attribute(oid)?.ok_or_else(missing)
            };
            if required(oid::CONTENT_TYPE)?.oid()? != self.content_type {
                return Err(
                    FaultKind::Altered.because("the signature is for another kind of content")
                );
            }
            if required(oid::MESSAGE_DIGEST)?.bytes(OCTET_STRING)? != content.digest {
                return Err(changed());
            }
            attributes = der::encode(SET, &[signed.0]);
            &attributes
        } else if self.content_type != oid::DATA || is_attributes(content.bytes) {
            return Err(FaultKind::Malformed.because("the signed attributes are missing"));
        } else {
            content.bytes
        };
        let mut fault = None;
        for leaf in known
            .iter()
            .chain(&self.certificates)
            .filter(|&leaf| signer.is(leaf))
        {
            if leaf
                .public_key()?
                .signed(Scheme::Plain(hash), message, signer.signature)?
            {
                let others = self.certificates.iter().filter(|&other| other != leaf);
                let (leaf, issuers) = (leaf.clone(), others.cloned().collect());
                return Ok(Chain { leaf, issuers });
            }
            fault = Some(changed());
        }
        Err(fault.unwrap_or_else(|| signer.unknown()))
    }
}

pub(super) fn changed() -> Fault {
    FaultKind::Altered.because("the file or its signature has changed since it was signed")
}

/// A signature over attributes would otherwise pass for one over a file that holds them.
fn is_attributes(content: &[u8]) -> bool {
    Reader(content)
        .element(SET)
        .is_ok_and(|set| set.encoded.len() == content.len())
}

impl<'a> SignerInfo<'a> {
    fn read(list: &mut Reader<'a>) -> Result<Self, Fault> {
        let mut info = list.nested(SEQUENCE)?;
        info.bytes(INTEGER)?;
        Ok(Self {
            id: info.any()?,
            digest_algorithm: info.algorithm()?,
            signed: info.optional(FIELD_0)?,
            scheme: info.algorithm()?,
            signature: info.bytes(OCTET_STRING)?,
            unsigned: info.optional(FIELD_1)?.unwrap_or_default(),
        })
    }

    pub(super) fn hash(&self) -> Result<Hash, Fault> {
        if !matches!(self.scheme.as_str(), oid::RSA | oid::ELLIPTIC_CURVE) {
            Hash::from_oid(&self.scheme)?;
        }
        Hash::from_oid(&self.digest_algorithm)
    }

    pub(super) fn has_attributes(&self) -> bool {
        self.signed.is_some()
    }

    /// The value of a signed attribute.
    pub(super) fn attribute(&self, oid: &str) -> Result<Option<Reader<'a>>, Fault> {
        match values(self.signed.unwrap_or_default(), &[oid])?[..] {
            [] => Ok(None),
            [value] => Ok(Some(Reader(value))),
            _ => Err(FaultKind::Malformed.because("a signed attribute is repeated")),
        }
    }

    /// The values of the unsigned attributes of these types.
    pub(super) fn unsigned(&self, oids: &[&str]) -> Result<Vec<&'a [u8]>, Fault> {
        values(self.unsigned, oids)
    }

    fn issuer_and_serial(&self) -> Option<(Name, &'a [u8])> {
        let mut id = Reader(self.id.encoded).nested(SEQUENCE).ok()?;
        Some((Name::read(&mut id).ok()?, id.bytes(INTEGER).ok()?))
    }

    fn is(&self, certificate: &Certificate) -> bool {
        match self.issuer_and_serial() {
            Some((issuer, serial)) => issuer == certificate.issuer && serial == certificate.serial,
            None => {
                self.id.tag == PRIMITIVE_0 && certificate.key_id.as_deref() == Some(self.id.content)
            }
        }
    }

    fn unknown(&self) -> Fault {
        let shown = |bytes: &[u8]| hex::encode_upper(&bytes[..bytes.len().min(32)]);
        let signer = match self.issuer_and_serial() {
            Some((issuer, serial)) => format!("serial {} of {issuer}", shown(serial)),
            None => format!("key {}", shown(self.id.content)),
        };
        FaultKind::Untrusted.because(format_args!(
            "the signer's certificate ({signer}) is neither in the signature nor trusted"
        ))
    }
}

fn values<'a>(attributes: Reader<'a>, oids: &[&str]) -> Result<Vec<&'a [u8]>, Fault> {
    let mut found = Vec::new();
    attributes.each((64, "attributes"), |list| {
        let mut attribute = list.nested(SEQUENCE)?;
        if oids.contains(&attribute.oid()?.as_str()) {
            let values = attribute
                .nested(SET)?
                .each((MAX_SIGNATURES, "values"), Reader::any)?;
            found.extend(values.iter().map(|value| value.encoded));
        }
        Ok(())
    })?;
    Ok(found)
}
