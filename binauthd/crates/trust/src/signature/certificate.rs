//! The parts of an X.509 certificate that decide what its holder may sign.

use std::{fmt, ops::RangeInclusive, sync::Arc};

use binauth_policy::Digest;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Fault, FaultKind,
    algorithm::{PublicKey, Scheme},
    armor,
    der::{BOOLEAN, FIELD_0, FIELD_3, INTEGER, OCTET_STRING, Reader, SEQUENCE},
    extension::{Extension, extensions},
    name::Name,
    oid,
};

/// What a certificate is trusted to sign.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum Usage {
    /// Programs, libraries, modules and scripts
    Code,
    /// RFC 3161 timestamps
    Timestamps,
    /// Policy bundles
    Bundles,
}

impl fmt::Display for Usage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

/// Bits of the key usage extension's first byte.
pub(super) const DIGITAL_SIGNATURE: u8 = 0x80;
pub(super) const CERTIFICATE_SIGNING: u8 = 0x04;
pub(super) const CRL_SIGNING: u8 = 0x02;

/// Stored as the hex of its DER, and displayed as its subject.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Certificate {
    pub(super) der: Arc<[u8]>,
    pub(super) serial: Vec<u8>,
    pub(super) issuer: Name,
    pub(super) subject: Name,
    pub(super) key_id: Option<Vec<u8>>,
    pub validity: RangeInclusive<Timestamp>,
    pub is_authority: bool,
    /// What its issuer signed it with.
    pub(super) scheme: Result<Scheme, Fault>,
    /// Its `Extensions` element, if it has one.
    extensions: Vec<u8>,
    key_info: Vec<u8>,
    key_usage: Option<u8>,
    pub(super) purposes: Option<Vec<String>>,
}

impl Certificate {
    /// Every certificate in a PEM or DER file.
    pub fn all_in(file: &[u8]) -> Result<Vec<Self>, Fault> {
        let objects = armor::objects(file, &["CERTIFICATE"])?;
        let certificates = objects.iter().map(|der| {
            let certificate = Self::parse(der)?;
            if has_trust_settings(&der[certificate.der.len()..]) {
                return Err(FaultKind::Unsupported.because(format_args!(
                    "{certificate} has OpenSSL's trust settings, which would not be heeded; \
                     `openssl x509` writes it without them"
                )));
            }
            Ok(certificate)
        });
        certificates.collect()
    }

    pub(super) fn parse(der: &[u8]) -> Result<Self, Fault> {
        let outer = Reader(der).element(SEQUENCE)?;
        let mut body = Reader(outer.content).nested(SEQUENCE)?;
        body.optional(FIELD_0)?;
        let serial = body.bytes(INTEGER)?.to_vec();
        let scheme = Scheme::parse(body.nested(SEQUENCE)?);
        let issuer = Name::read(&mut body)?;
        let mut validity = body.nested(SEQUENCE)?;
        let mut certificate = Self {
            der: outer.encoded.into(),
            serial,
            scheme,
            extensions: Vec::new(),
            issuer,
            validity: validity.time()?..=validity.time()?,
            subject: Name::read(&mut body)?,
            key_info: body.bytes(SEQUENCE)?.to_vec(),
            key_id: None,
            is_authority: false,
            key_usage: None,
            purposes: None,
        };
        while !body.is_empty() {
            let field = body.any()?;
            if field.tag == FIELD_3 {
                certificate.extensions = field.content.to_vec();
                for extension in extensions(Reader(field.content))? {
                    certificate.extend(&extension.oid, extension.value)?;
                }
            }
        }
        Ok(certificate)
    }

    fn extend(&mut self, oid: &str, mut value: Reader<'_>) -> Result<(), Fault> {
        match oid {
            oid::SUBJECT_KEY_ID => self.key_id = Some(value.bytes(OCTET_STRING)?.to_vec()),
            oid::KEY_USAGE => self.key_usage = Some(*value.bits()?.first().unwrap_or(&0)),
            oid::BASIC_CONSTRAINTS => {
                let flag = value.nested(SEQUENCE)?.optional(BOOLEAN)?;
                self.is_authority = flag.is_some_and(|flag| flag.0 != [0]);
            }
            oid::EXTENDED_KEY_USAGE => {
                self.purposes = Some(value.nested(SEQUENCE)?.each((64, "usages"), Reader::oid)?);
            }
            _ => {}
        }
        Ok(())
    }

    /// The SHA-256 of the whole certificate.
    pub fn fingerprint(&self) -> Digest {
        Digest::of(&self.der)
    }

    pub(super) fn extensions(&self) -> Vec<Extension<'_>> {
        extensions(Reader(&self.extensions)).unwrap_or_default()
    }

    pub(super) fn public_key(&self) -> Result<PublicKey<'_>, Fault> {
        PublicKey::parse(Reader(&self.key_info))
    }

    pub(super) fn key_may(&self, bit: u8) -> bool {
        self.key_usage.is_none_or(|bits| bits & bit != 0)
    }

    /// Refuses a certificate whose extensions rule out signing for `usage`, or, as an issuer,
    /// vouching for those who do.
    pub fn check_usage(&self, usage: Usage, as_issuer: bool) -> Result<(), Fault> {
        let wanted = match usage {
            Usage::Code | Usage::Bundles => oid::CODE_SIGNING,
            Usage::Timestamps => oid::TIME_STAMPING,
        };
        let serves = |purpose: &String| purpose == wanted || as_issuer && purpose == oid::ANY_USAGE;
        let (bit, name) = if as_issuer {
            (CERTIFICATE_SIGNING, "keyCertSign")
        } else {
            (DIGITAL_SIGNATURE, "digitalSignature")
        };
        if self
            .purposes
            .as_ref()
            .is_some_and(|purposes| !purposes.iter().any(serves))
        {
            Err(self.lacks_purpose(usage))
        } else if !self.key_may(bit) {
            Err(FaultKind::WrongUsage.because(format_args!("{self} lacks the key usage {name}")))
        } else {
            Ok(())
        }
    }

    pub(super) fn lacks_purpose(&self, usage: Usage) -> Fault {
        let name = match usage {
            Usage::Code | Usage::Bundles => "codeSigning",
            Usage::Timestamps => "timeStamping",
        };
        FaultKind::WrongUsage.because(format_args!("{self} lacks the extended key usage {name}"))
    }

    pub fn check_validity(&self, time: Timestamp) -> Result<(), Fault> {
        let (start, end) = (self.validity.start(), self.validity.end());
        if time < *start {
            Err(FaultKind::NotYetValid.because(format_args!("{self} is valid from {start}")))
        } else if time > *end {
            Err(FaultKind::Expired.because(format_args!("{self} expired at {end}")))
        } else {
            Ok(())
        }
    }

    /// The subject, for JSON.
    pub fn name(&self) -> String {
        self.subject.text()
    }
}

/// In a `TRUSTED CERTIFICATE`, lists of the usages to trust and to reject follow the certificate.
fn has_trust_settings(trailer: &[u8]) -> bool {
    let settings = Reader(trailer).bytes(SEQUENCE);
    settings.is_ok_and(|settings| matches!(settings, [SEQUENCE | FIELD_0, ..]))
}

impl fmt::Display for Certificate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.subject.fmt(out)
    }
}

impl From<Certificate> for String {
    fn from(certificate: Certificate) -> Self {
        hex::encode(certificate.der)
    }
}

impl TryFrom<String> for Certificate {
    type Error = Fault;

    fn try_from(digits: String) -> Result<Self, Fault> {
        Self::parse(&hex::decode(digits).map_err(|error| FaultKind::Malformed.because(error))?)
    }
}
