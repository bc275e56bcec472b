//! The digests and public-key schemes that are accepted.

use ring::{
    digest,
    signature::{self as scheme, UnparsedPublicKey, VerificationAlgorithm},
};

use super::{
    Fault, FaultKind,
    der::{Reader, SEQUENCE},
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
        let mut algorithm = info.nested(SEQUENCE)?;
        let kind = match (algorithm.oid()?.as_str(), algorithm.oid().as_deref()) {
            (oid::RSA, _) => KeyKind::Rsa,
            (oid::ELLIPTIC_CURVE, Ok(oid::P256)) => KeyKind::P256,
            (oid::ELLIPTIC_CURVE, Ok(oid::P384)) => KeyKind::P384,
            (oid::ED25519, _) => KeyKind::Ed25519,
            _ => {
                let detail = "the key is not RSA, ECDSA P-256 or P-384, or Ed25519";
                return Err(FaultKind::Unsupported.because(detail));
            }
        };
        let bytes = info.bits()?;
        // 2048 bits make 256 bytes, after the zero that marks them as positive.
        if kind == KeyKind::Rsa && Reader(bytes).nested(SEQUENCE)?.any()?.content.len() < 257 {
            return Err(FaultKind::Unsupported.because("the RSA key has under 2048 bits"));
        }
        Ok(Self { kind, bytes })
    }

    pub(super) fn signed(
        &self,
        hash: Hash,
        message: &[u8],
        signature: &[u8],
    ) -> Result<bool, Fault> {
        let scheme: &'static dyn VerificationAlgorithm = match (self.kind, hash) {
            (KeyKind::Rsa, Hash::Sha256) => &scheme::RSA_PKCS1_2048_8192_SHA256,
            (KeyKind::Rsa, Hash::Sha384) => &scheme::RSA_PKCS1_2048_8192_SHA384,
            (KeyKind::Rsa, Hash::Sha512) => &scheme::RSA_PKCS1_2048_8192_SHA512,
            (KeyKind::P256, Hash::Sha256) => &scheme::ECDSA_P256_SHA256_ASN1,
            (KeyKind::P256, Hash::Sha384) => &scheme::ECDSA_P256_SHA384_ASN1,
            (KeyKind::P384, Hash::Sha256) => &scheme::ECDSA_P384_SHA256_ASN1,
            (KeyKind::P384, Hash::Sha384) => &scheme::ECDSA_P384_SHA384_ASN1,
            (KeyKind::P256 | KeyKind::P384, Hash::Sha512) => {
                return Err(FaultKind::Unsupported.because("ECDSA with SHA-512"));
            }
            (KeyKind::Ed25519, _) => &scheme::ED25519,
        };
        let key = UnparsedPublicKey::new(scheme, self.bytes);
        Ok(key.verify(message, signature).is_ok())
    }
}
