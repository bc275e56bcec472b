//! A private key with its certificates, and the CMS that it writes.

use ring::{
    rand::SystemRandom,
    signature::{self as scheme, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair},
};

use super::{
    Certificate, Chain, Claims, Fault, FaultKind,
    algorithm::{Hash, KeyKind, PublicKey},
    armor,
    cms::MAX_CERTIFICATES,
    der::{
        FIELD_0, INTEGER, NULL, OCTET_STRING, Reader, SEQUENCE, SET, encode, encode_oid, encode_set,
    },
    oid,
};

enum Key {
    Rsa(RsaKeyPair),
    Ecdsa(EcdsaKeyPair, Hash),
    Ed25519(Ed25519KeyPair),
}

pub(crate) struct Signer {
    key: Key,
    pub(crate) chain: Chain,
}

impl Signer {
    /// Takes a key file in PKCS#8, PKCS#1 or SEC 1 form. The key's own certificate may be anywhere
    /// among `certificates`; the others travel with it.
    pub(crate) fn new(key_file: &[u8], mut certificates: Vec<Certificate>) -> Result<Self, Fault> {
        let objects = armor::objects(key_file, &["PRIVATE KEY"])?;
        let [der] = &objects[..] else {
            return Err(FaultKind::Malformed.because("the file must hold one private key"));
        };
        if certificates.len() > MAX_CERTIFICATES {
            return Err(FaultKind::Unsupported
                .because(format_args!("over {MAX_CERTIFICATES} certificates")));
        }
        let der = unwrap_pkcs8(der).unwrap_or(der);
        let mut fault = FaultKind::Malformed.because("it is not the key of the certificate");
        for (index, certificate) in certificates.iter().enumerate() {
            match certificate
                .public_key()
                .and_then(|public| pair(der, &public))
            {
                Ok(Some(key)) => {
                    let leaf = certificates.remove(index);
                    certificates.retain(|other| *other != leaf);
                    let chain = Chain {
                        leaf,
                        issuers: certificates,
                    };
                    return Ok(Self { key, chain });
                }
                Ok(None) => {}
                Err(unsupported) => fault = unsupported,
            }
        }
        Err(fault)
    }

    /// ring fixes the digest for each curve, and RFC 8419 does for Ed25519.
    pub(super) fn hash(&self) -> Hash {
        match self.key {
            Key::Rsa(_) => Hash::Sha256,
            Key::Ecdsa(_, hash) => hash,
            Key::Ed25519(_) => Hash::Sha512,
        }
    }

    /// A signature with signed attributes, which let a verifier stream the content.
    pub(super) fn sign_digest(&self, digest: &[u8], claims: &Claims) -> Result<Vec<u8>, Fault> {
        let attribute =
            |oid, value: Vec<u8>| encode(SEQUENCE, &[&encode_oid(oid), &encode(SET, &[&value])]);
        let mut attributes = vec![
            attribute(oid::CONTENT_TYPE, encode_oid(oid::DATA)),
            attribute(oid::MESSAGE_DIGEST, encode(OCTET_STRING, &[digest])),
        ];
        if !claims.is_empty() {
            attributes.push(attribute(oid::CLAIMS, claims.encode()));
        }
        self.signed_data(
            &encode_set(SET, attributes.clone()),
            &encode_set(FIELD_0, attributes),
        )
    }

    /// A signature without attributes, the only kind that the kernel takes on a module.
    pub(super) fn sign_content(&self, content: &[u8]) -> Result<Vec<u8>, Fault> {
        self.signed_data(content, &[])
    }

    fn signed_data(&self, message: &[u8], attributes: &[u8]) -> Result<Vec<u8>, Fault> {
        let failed = |_| FaultKind::Unsupported.because("the key failed to sign");
        let random = SystemRandom::new();
        let (scheme, signature) = match &self.key {
            Key::Rsa(key) => {
                let mut signature = vec![0; key.public().modulus_len()];
                (key.sign(&scheme::RSA_PKCS1_SHA256, &random, message, &mut signature))
                    .map_err(failed)?;
                (
                    [encode_oid(oid::RSA), encode(NULL, &[])].concat(),
                    signature,
                )
            }
            Key::Ecdsa(key, hash) => {
                let oid = match hash {
                    Hash::Sha256 => oid::ECDSA_SHA256,
                    _ => oid::ECDSA_SHA384,
                };
                let signature = key.sign(&random, message).map_err(failed)?;
                (encode_oid(oid), signature.as_ref().to_vec())
            }
            Key::Ed25519(key) => (
                encode_oid(oid::ED25519),
                key.sign(message).as_ref().to_vec(),
            ),
        };
        let leaf = &self.chain.leaf;
        let version = encode(INTEGER, &[&[1]]);
        let hash = encode(SEQUENCE, &[&encode_oid(self.hash().oid())]);
        let (issuer, serial) = (
            encode(SEQUENCE, &[&leaf.issuer.0]),
            encode(INTEGER, &[&leaf.serial]),
        );
        let signer = encode(
            SEQUENCE,
            &[
                &version,
                &encode(SEQUENCE, &[&issuer, &serial]),
                &hash,
                attributes,
                &encode(SEQUENCE, &[&scheme]),
                &encode(OCTET_STRING, &[&signature]),
            ],
        );
        let certificates = self.chain.certificates().map(|link| link.der.to_vec());
        let data = encode(
            SEQUENCE,
            &[
                &version,
                &encode(SET, &[&hash]),
                &encode(SEQUENCE, &[&encode_oid(oid::DATA)]),
                &encode_set(FIELD_0, certificates.collect()),
                &encode(SET, &[&signer]),
            ],
        );
        Ok(encode(
            SEQUENCE,
            &[&encode_oid(oid::SIGNED_DATA), &encode(FIELD_0, &[&data])],
        ))
    }
}

fn unwrap_pkcs8(der: &[u8]) -> Result<&[u8], Fault> {
    let mut info = Reader(der).nested(SEQUENCE)?;
    info.bytes(INTEGER)?;
    info.algorithm()?;
    info.bytes(OCTET_STRING)
}

/// The key pair, if `der` is the private half of `public`.
fn pair(der: &[u8], public: &PublicKey<'_>) -> Result<Option<Key>, Fault> {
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
        KeyKind::Rsa => match RsaKeyPair::from_der(der) {
            Ok(key) => (key.public_key().as_ref() == public.bytes).then_some(Key::Rsa(key)),
            Err(error) if error.to_string() == "TooLarge" => {
                return Err(
                    FaultKind::Unsupported.because("signing with RSA keys of over 4096 bits")
                );
            }
            Err(_) => None,
        },
        KeyKind::P256 => ecdsa(&scheme::ECDSA_P256_SHA256_ASN1_SIGNING, Hash::Sha256),
        KeyKind::P384 => ecdsa(&scheme::ECDSA_P384_SHA384_ASN1_SIGNING, Hash::Sha384),
        KeyKind::Ed25519 => (Reader(der).bytes(OCTET_STRING).ok())
            .and_then(|seed| Ed25519KeyPair::from_seed_and_public_key(seed, public.bytes).ok())
            .map(Key::Ed25519),
    })
}
