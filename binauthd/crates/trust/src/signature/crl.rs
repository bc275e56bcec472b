//! Certificate revocation lists.

use std::{collections::BTreeSet, fmt, ops::Range, sync::Arc};

use binauth_policy::Digest;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Certificate, Fault, FaultKind,
    algorithm::Scheme,
    armor,
    certificate::CRL_SIGNING,
    der::{FIELD_0, GENERALIZED_TIME, INTEGER, PRIMITIVE_0, Reader, SEQUENCE, UTC_TIME},
    extension::{Extension, extensions},
    name::Name,
    oid,
};

/// Stored as the hex of its DER. A listed certificate is revoked for all time, and a list never
/// goes out of date: neither its dates nor a signature's timestamp can excuse a stolen key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Crl {
    der: Arc<[u8]>,
    issuer: Name,
    issuer_key_id: Option<Vec<u8>>,
    pub issued: Timestamp,
    serials: Arc<BTreeSet<Vec<u8>>>,
    scheme: Scheme,
    /// Where in `der` the signed part is.
    body: Range<usize>,
    signature: Vec<u8>,
}

impl Crl {
    /// Every CRL in a PEM or DER file.
    pub fn all_in(file: &[u8]) -> Result<Vec<Self>, Fault> {
        let objects = armor::objects(file, &["CRL"])?;
        objects.iter().map(|der| Self::parse(der)).collect()
    }

    fn parse(der: &[u8]) -> Result<Self, Fault> {
        let outer = Reader(der).element(SEQUENCE)?;
        let mut parts = Reader(outer.content);
        let signed = parts.element(SEQUENCE)?;
        let start = outer.encoded.len() - outer.content.len();
        let mut body = Reader(signed.content);
        body.optional(INTEGER)?;
        let algorithm = body.nested(SEQUENCE)?;
        let issuer = Name::read(&mut body)?;
        let issued = body.time()?;
        body.optional(UTC_TIME)?;
        body.optional(GENERALIZED_TIME)?;

        let mut serials = BTreeSet::new();
        let mut entries = body.optional(SEQUENCE)?.unwrap_or_default();
        while !entries.is_empty() {
            let mut entry = entries.nested(SEQUENCE)?;
            serials.insert(entry.bytes(INTEGER)?.to_vec());
            entry.time()?;
            if !entry.is_empty() {
                understood(entry)?;
            }
        }
        let mut issuer_key_id = None;
        let list = body.optional(FIELD_0)?.map(understood).transpose()?;
        for mut extension in list.unwrap_or_default() {
            if extension.oid == oid::AUTHORITY_KEY_ID {
                let id = extension.value.nested(SEQUENCE)?.optional(PRIMITIVE_0)?;
                issuer_key_id = id.map(|id| id.0.to_vec());
            }
        }
        parts.algorithm()?;
        Ok(Self {
            der: outer.encoded.into(),
            issuer,
            issuer_key_id,
            issued,
            serials: serials.into(),
            scheme: Scheme::parse(algorithm)?,
            body: start..start + signed.encoded.len(),
            signature: parts.bits()?.to_vec(),
        })
    }

    pub fn fingerprint(&self) -> Digest {
        Digest::of(&self.der)
    }

    /// The issuer, for JSON.
    pub fn name(&self) -> String {
        self.issuer.text()
    }

    pub fn entries(&self) -> usize {
        self.serials.len()
    }

    /// Whether this list says all that `other` does. Authorities drop expired certificates from
    /// their lists, so a newer one need not.
    pub fn covers(&self, other: &Self) -> bool {
        (&self.issuer, &self.issuer_key_id) == (&other.issuer, &other.issuer_key_id)
            && self.issued >= other.issued
            && self.serials.is_superset(&other.serials)
    }

    /// Whether the list says that it comes from `issuer`.
    pub fn names(&self, issuer: &Certificate) -> bool {
        let key_ids = self.issuer_key_id.as_ref().zip(issuer.key_id.as_ref());
        self.issuer == issuer.subject && key_ids.is_none_or(|(ours, theirs)| ours == theirs)
    }

    /// Whether the list could revoke `certificate`, going by the name of its issuer alone.
    pub(super) fn is_about(&self, certificate: &Certificate) -> bool {
        self.issuer == certificate.issuer
    }

    pub(crate) fn check_signed_by(&self, issuer: &Certificate) -> Result<(), Fault> {
        let body = &self.der[self.body.clone()];
        if !issuer.key_may(CRL_SIGNING) {
            Err(FaultKind::WrongUsage.because(format_args!("{issuer} lacks the key usage cRLSign")))
        } else if !issuer
            .public_key()?
            .signed(self.scheme, body, &self.signature)?
        {
            Err(FaultKind::Untrusted.because(format_args!("{self} has a bad signature")))
        } else {
            Ok(())
        }
    }

    /// Refuses `certificate` if it is listed. A pinned signer or an anchor has no `issuer` at hand
    /// to check the list against; since a list can only refuse, it is then taken at its word.
    pub(super) fn check(
        &self,
        certificate: &Certificate,
        issuer: Option<&Certificate>,
    ) -> Result<(), Fault> {
        match issuer {
            Some(issuer) if self.names(issuer) => self.check_signed_by(issuer)?,
            None if self.is_about(certificate) => {}
            _ => return Ok(()),
        }
        if self.serials.contains(&certificate.serial) {
            let serial = hex::encode_upper(&certificate.serial);
            let detail = format!("{certificate} (serial {serial}) is on {self}");
            return Err(FaultKind::Revoked.because(detail));
        }
        Ok(())
    }
}

/// Delta and indirect lists mark themselves with critical extensions.
fn understood(reader: Reader<'_>) -> Result<Vec<Extension<'_>>, Fault> {
    let extensions = extensions(reader)?;
    let is_unknown = |extension: &&Extension| {
        extension.is_critical && extension.oid != oid::ISSUING_DISTRIBUTION_POINT
    };
    match extensions.iter().find(is_unknown) {
        Some(Extension { oid, .. }) => Err(FaultKind::Unsupported.because(format_args!(
            "a delta or indirect CRL (critical extension {oid})"
        ))),
        None => Ok(extensions),
    }
}

impl fmt::Display for Crl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the CRL of {} from {}", self.issuer, self.issued)
    }
}

impl From<Crl> for String {
    fn from(crl: Crl) -> Self {
        hex::encode(crl.der)
    }
}

impl TryFrom<String> for Crl {
    type Error = Fault;

    fn try_from(digits: String) -> Result<Self, Fault> {
        Self::parse(&hex::decode(digits).map_err(|error| FaultKind::Malformed.because(error))?)
    }
}
