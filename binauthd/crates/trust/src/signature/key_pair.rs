//! Reads a private key, and pairs it with its public half.

use ring::{
    rand::SystemRandom,
    signature as scheme,
    signature::{EcdsaKeyPair, Ed25519KeyPair, RsaKeyPair},
};

use super::{
    Fault, FaultKind,
    algorithm::{Hash, KeyKind, PublicKey, bit_len},
    der::{INTEGER, OCTET_STRING, Reader, SEQUENCE},
};

pub(super) enum Key {
    Rsa(RsaKeyPair),
    Ecdsa(EcdsaKeyPair, Hash),
    Ed25519(Ed25519KeyPair),
}

pub(super) fn unwrap_pkcs8(der: &[u8]) -> Result<&[u8], Fault> {
    let mut info = Reader(der).nested(SEQUENCE)?;
    info.bytes(INTEGER)?;
    info.algorithm()?;
    info.bytes(OCTET_STRING)
}

/// The key pair, if `der` is the private half of `public`.
pub(super) fn pair(der: &[u8], public: &PublicKey<'_>) -> Result<Option<Key>, Fault> {
    let ecdsa = |scheme, hash| {
        let mut key = Reader(der).nested(SEQUENCE).ok()?;
        key.bytes(INTEGER).ok()?;
        let private = key.bytes(OCTET_STRING).ok()?;
        EcdsaKeyPair::from_private_key_and_public_key(
            scheme,
            private,
            public.bytes,
            &SystemRandom::new(),
        )
        .ok()
        .map(|key| Key::Ecdsa(key, hash))
    };
    Ok(match public.kind {
        KeyKind::Rsa => rsa_pair(der, public)?.map(Key::Rsa),
        KeyKind::P256 => ecdsa(&scheme::ECDSA_P256_SHA256_ASN1_SIGNING, Hash::Sha256),
        KeyKind::P384 => ecdsa(&scheme::ECDSA_P384_SHA384_ASN1_SIGNING, Hash::Sha384),
        KeyKind::Ed25519 => Reader(der)
            .bytes(OCTET_STRING)
            .ok()
            .and_then(|seed| Ed25519KeyPair::from_seed_and_public_key(seed, public.bytes).ok())
            .map(Key::Ed25519),
    })
}

fn rsa_pair(der: &[u8], public: &PublicKey<'_>) -> Result<Option<RsaKeyPair>, Fault> {
    let mut numbers = Reader(public.bytes).nested(SEQUENCE)?;
    let (modulus, exponent) = (numbers.bytes(INTEGER)?, numbers.bytes(INTEGER)?);
    let own_numbers = Reader(der).nested(SEQUENCE).and_then(|mut key| {
        key.bytes(INTEGER)?;
        Ok((key.bytes(INTEGER)?, key.bytes(INTEGER)?))
    });
    if own_numbers != Ok((modulus, exponent)) {
        return Ok(None);
    }
    let bits = bit_len(modulus);
    let cause = match RsaKeyPair::from_der(der) {
        Ok(key) => return Ok(Some(key)),
        Err(_) if ![2048, 3072, 4096].contains(&bits) => {
            format!("of {bits} bits; it must have 2048, 3072 or 4096")
        }
        Err(_) if bit_len(exponent) <= 16 => "whose exponent is under 65537".into(),
        Err(_) => "that is damaged or has more than two primes".into(),
    };
    Err(FaultKind::Unsupported.because(format_args!("signing with an RSA key {cause}")))
}
