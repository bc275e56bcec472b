//! A private key with its certificates, and the CMS that it writes.

use ring::{rand::SystemRandom, signature as scheme};

use super::{
    Certificate, Chain, Claims, Fault, FaultKind,
    algorithm::Hash,
    armor,
    cms::MAX_CERTIFICATES,
    der::{FIELD_0, INTEGER, NULL, OCTET_STRING, SEQUENCE, SET, encode, encode_oid, encode_set},
    key_pair::{Key, pair, unwrap_pkcs8},
    oid,
};

pub struct Signer {
    key: Key,
    pub chain: Chain,
}

impl Signer {
    /// Takes a key file in PKCS#8, PKCS#1 or SEC 1 form. The key's own certificate may be anywhere
    /// among `certificates`; the others travel with it.
    pub fn new(key_file: &[u8], mut certificates: Vec<Certificate>) -> Result<Self, Fault> {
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
                Err(Fault { kind, detail }) => {
                    fault = kind.because(format_args!("{detail} ({certificate})"));
                }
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
                key.sign(&scheme::RSA_PKCS1_SHA256, &random, message, &mut signature)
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
            encode(SEQUENCE, &[&leaf.issuer.der]),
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
