//! The digests and public-key schemes that are accepted.

use ring::{
    digest, signature as scheme,
    signature::{UnparsedPublicKey, VerificationAlgorithm},
};

use super::{
    Fault, FaultKind,
    der::{FIELD_0, FIELD_1, FIELD_2, INTEGER, Reader, SEQUENCE},
    oid,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hash {
    Sha256,
    Sha384,
    Sha512,
}

impl Hash {
    /// Takes a digest's identifier, or that of a scheme which implies a digest.
    pub(super) fn from_oid(oid: &str) -> Result<Self, Fault> {
        let weak = |name| FaultKind::WeakDigest.because(format_args!("{name} is not accepted"));
        match oid {
            oid::SHA256 | oid::RSA_SHA256 | oid::ECDSA_SHA256 => Ok(Self::Sha256),
            oid::SHA384 | oid::RSA_SHA384 | oid::ECDSA_SHA384 => Ok(Self::Sha384),
            oid::SHA512 | oid::RSA_SHA512 | oid::ECDSA_SHA512 | oid::ED25519 => Ok(Self::Sha512),
            oid::SHA1 | oid::RSA_SHA1 | oid::ECDSA_SHA1 => Err(weak("SHA-1")),
            oid::MD5 | oid::RSA_MD5 => Err(weak("MD5")),
            oid::RSA_PSS => Err(FaultKind::Unsupported.because("RSA-PSS padding")),
            oid::ED448 => Err(FaultKind::Unsupported.because("Ed448")),
            _ => Err(FaultKind::Unsupported.because(format_args!("algorithm {oid}"))),
        }
    }

    pub(super) fn oid(self) -> &'static str {
        match self {
            Self::Sha256 => oid::SHA256,
            Self::Sha384 => oid::SHA384,
            Self::Sha512 => oid::SHA512,
        }
    }

    pub(super) fn start(self) -> digest::Context {
        digest::Context::new(match self {
            Self::Sha256 => &digest::SHA256,
            Self::Sha384 => &digest::SHA384,
            Self::Sha512 => &digest::SHA512,
        })
    }

    pub(super) fn of(self, bytes: &[u8]) -> digest::Digest {
        let mut context = self.start();
        context.update(bytes);
        context.finish()
    }
}

/// How a key signs: the digest, and for RSA the padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scheme {
    Plain(Hash),
    RsaPss(Hash),
}

impl Scheme {
    /// Takes the content of a certificate's or a CRL's `AlgorithmIdentifier`.
    pub(super) fn parse(mut algorithm: Reader<'_>) -> Result<Self, Fault> {
        let name = algorithm.oid()?;
        if name != oid::RSA_PSS {
            return Hash::from_oid(&name).map(Self::Plain);
        }
        // RFC 4055 makes SHA-1 the default of both digests, and its length that of the salt.
        let mut parameters = algorithm.nested(SEQUENCE)?;
        let hash = match parameters.optional(FIELD_0)? {
            Some(mut field) => Hash::from_oid(&field.algorithm()?)?,
            None => Hash::from_oid(oid::SHA1)?,
        };
        let mask = match parameters.optional(FIELD_1)? {
            Some(mut field) => {
                let mut mask = field.nested(SEQUENCE)?;
                Some((mask.oid()?, mask.algorithm()?))
            }
            None => None,
        };
        let salt = parameters
            .optional(FIELD_2)?
            .map(|mut field| field.bytes(INTEGER));
        let len = hash.start().algorithm().output_len() as u8;
        if mask != Some((oid::MGF1.into(), hash.oid().into())) {
            Err(FaultKind::Unsupported.because("RSA-PSS whose mask has another digest"))
        } else if salt.transpose()? != Some(&[len]) {
            Err(FaultKind::Unsupported.because("RSA-PSS whose salt is not as long as its digest"))
        } else {
            Ok(Self::RsaPss(hash))
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum KeyKind {
    Rsa,
    P256,
    P384,
    Ed25519,
}

pub(super) struct PublicKey<'a> {
    pub(super) kind: KeyKind,
    pub(super) bytes: &'a [u8],
}

impl<'a> PublicKey<'a> {
    /// Takes the content of a `SubjectPublicKeyInfo`.
    pub(super) fn parse(mut info: Reader<'a>) -> Result<Self, Fault> {
        let unsupported =
            |what: &str| Err(FaultKind::Unsupported.because(format_args!("the key is {what}")));
        let mut algorithm = info.nested(SEQUENCE)?;
        let kind = match (algorithm.oid()?.as_str(), algorithm.oid().as_deref()) {
            (oid::RSA, _) => KeyKind::Rsa,
            (oid::ELLIPTIC_CURVE, Ok(oid::P256)) => KeyKind::P256,
            (oid::ELLIPTIC_CURVE, Ok(oid::P384)) => KeyKind::P384,
            (oid::ED25519, _) => KeyKind::Ed25519,
            (oid::ELLIPTIC_CURVE, Ok(oid::P521)) => return unsupported("on the curve P-521"),
            (oid::ED448, _) => return unsupported("Ed448"),
            (oid::RSA_PSS, _) => return unsupported("restricted to RSA-PSS"),
            _ => return unsupported("not RSA, ECDSA P-256 or P-384, or Ed25519"),
        };
        let bytes = info.bits()?;
        match kind {
            KeyKind::Rsa => match bit_len(Reader(bytes).nested(SEQUENCE)?.bytes(INTEGER)?) {
                ..2048 => unsupported("RSA of under 2048 bits"),
                2048..=8192 => Ok(Self { kind, bytes }),
                _ => unsupported("RSA of over 8192 bits"),
            },
            KeyKind::P256 | KeyKind::P384 if matches!(bytes, [2 | 3, ..]) => {
                unsupported("a compressed point")
            }
            _ => Ok(Self { kind, bytes }),
        }
    }

    /// Fails if signatures of this kind by this key cannot be checked.
    pub(super) fn verifier(
        &self,
        scheme: Scheme,
    ) -> Result<&'static dyn VerificationAlgorithm, Fault> {
        use {Hash::*, KeyKind::*, Scheme::*};

        Ok(match (self.kind, scheme) {
            (Rsa, Plain(Sha256)) => &scheme::RSA_PKCS1_2048_8192_SHA256,
            (Rsa, Plain(Sha384)) => &scheme::RSA_PKCS1_2048_8192_SHA384,
            (Rsa, Plain(Sha512)) => &scheme::RSA_PKCS1_2048_8192_SHA512,
            // No signature passes with a key that is not RSA.
            (_, RsaPss(Sha256)) => &scheme::RSA_PSS_2048_8192_SHA256,
            (_, RsaPss(Sha384)) => &scheme::RSA_PSS_2048_8192_SHA384,
            (_, RsaPss(Sha512)) => &scheme::RSA_PSS_2048_8192_SHA512,
            (P256, Plain(Sha256)) => &scheme::ECDSA_P256_SHA256_ASN1,
            (P256, Plain(Sha384)) => &scheme::ECDSA_P256_SHA384_ASN1,
            (P384, Plain(Sha256)) => &scheme::ECDSA_P384_SHA256_ASN1,
            (P384, Plain(Sha384)) => &scheme::ECDSA_P384_SHA384_ASN1,
            (P256 | P384, Plain(Sha512)) => {
                return Err(FaultKind::Unsupported.because("ECDSA with SHA-512"));
            }
            (Ed25519, Plain(_)) => &scheme::ED25519,
        })
    }

    pub(super) fn signed(
        &self,
        scheme: Scheme,
        message: &[u8],
        signature: &[u8],
    ) -> Result<bool, Fault> {
        let key = UnparsedPublicKey::new(self.verifier(scheme)?, self.bytes);
        Ok(key.verify(message, signature).is_ok())
    }
}

/// Of a big-endian number.
pub(super) fn bit_len(number: &[u8]) -> usize {
    match number.iter().position(|&byte| byte != 0) {
        Some(first) => (number.len() - first) * 8 - number[first].leading_zeros() as usize,
        None => 0,
    }
}
