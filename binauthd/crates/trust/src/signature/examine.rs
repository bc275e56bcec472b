//! Finds and checks the signatures of a file of any supported kind.

use std::{
    fmt,
    io::{Cursor, Read, Seek},
};

use binauth_policy::Digest;
use serde::{Deserialize, Serialize};

use super::{
    Certificate, Claims, Credentials, Error, Fault, FaultKind, appended, armor,
    authenticode::{self, Statement},
    cms::{self, Content, SignedData, SignerInfo},
    fault::first_success,
    image::{Image, Layout, Measurement},
    module::Packed,
    oid, timestamp,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Appended,
    Detached,
    Authenticode,
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

/// An intact signature. Whether its signer is trusted is a further question.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    pub credentials: Credentials,
    pub claims: Claims,
}

/// A file's signatures, and the digest and size of the very bytes that they were checked against.
#[derive(Debug, Serialize, Deserialize)]
pub struct Examined {
    pub format: Format,
    pub sha256: Digest,
    pub size: u64,
    pub signatures: Vec<Result<Signature, Fault>>,
}

impl Examined {
    /// The first intact signature that `accept` takes, with the credentials that it returns.
    pub fn accepted(
        &self,
        accept: impl Fn(&Signature) -> Result<Credentials, Fault>,
    ) -> Result<Signature, Fault> {
        let attempts = self.signatures.iter().map(|signature| {
            let signature = signature.as_ref().map_err(Fault::clone)?;
            Ok(Signature {
                credentials: accept(signature)?,
                claims: signature.claims.clone(),
            })
        });
        first_success(attempts, unsigned)
    }
}

fn unsigned() -> Fault {
    FaultKind::Unsigned.because("it has no signature, inside or in a .p7s file beside it")
}

/// Checks `file` against `detached` if that is given, and otherwise against the signatures in it.
/// `known` certificates stand in for those that a signature leaves out.
pub fn examine(
    file: impl Read + Seek,
    detached: Option<&[u8]>,
    known: &[Certificate],
) -> Result<Examined, Error> {
    let mut image = Image::open(file)?;
    if let Some(detached) = detached {
        let objects = armor::objects(detached, &["CMS", "PKCS7"])?;
        let [signature] = &objects[..] else {
            let detail = "the signature file must hold one CMS signature, as DER or PEM";
            return Err(FaultKind::Malformed.because(detail).into());
        };
        examine_cms(
            image,
            &Layout::default(),
            signature,
            Format::Detached,
            known,
        )
    } else if authenticode::is_pe(&image.head) {
        let layout = authenticode::layout(&mut image)?;
        examine_pe(image, &layout, known)
    } else if appended::is_elf(&image.head) {
        examine_elf(image, known)
    } else if let Some(packed) = Packed::open(image)? {
        Ok(Examined {
            sha256: packed.sha256,
            size: packed.size,
            ..examine_elf(Image::open(Cursor::new(packed.module))?, known)?
        })
    } else {
        Err(unsigned().into())
    }
}

fn examine_elf(
    mut image: Image<impl Read + Seek>,
    known: &[Certificate],
) -> Result<Examined, Error> {
    let layout = appended::layout(&mut image)?;
    let signature = appended::signature(&layout.tail).ok_or_else(unsigned)?;
    examine_cms(image, &layout, signature, Format::Appended, known)
}

fn examine_cms(
    image: Image<impl Read + Seek>,
    layout: &Layout,
    signature: &[u8],
    format: Format,
    known: &[Certificate],
) -> Result<Examined, Error> {
    let data = SignedData::parse(signature)?;
    if data.content_type != oid::DATA || data.content.is_some() {
        let detail = "the signature holds content of its own; it must be a detached one";
        return Err(FaultKind::Unsupported.because(detail).into());
    }
    let hashes: Vec<_> = data.signers.iter().flat_map(SignerInfo::hash).collect();
    // Without attributes the signature is over the content itself, which ring takes in one piece.
    let is_kept = !data.signers.iter().all(SignerInfo::has_attributes);
    if is_kept {
        image.check_fits("a signature without signed attributes on a file")?;
    }
    let mut bytes = Vec::new();
    let measurement = image.measure(layout, &hashes, |chunk| {
        bytes.extend_from_slice(if is_kept { chunk } else { &[] });
        Ok(())
    })?;
    let signatures = data.signers.iter().map(|signer| {
        let (digest, bytes) = (measurement.digest(signer.hash()?), &bytes);
        check(&data, signer, Content { digest, bytes }, known)
    });
    Ok(examined(format, &measurement, signatures.collect()))
}

fn examine_pe(
    image: Image<impl Read + Seek>,
    layout: &Layout,
    known: &[Certificate],
) -> Result<Examined, Error> {
    let all = authenticode::signatures(&layout.tail)?;
    if all.is_empty() {
        return Err(unsigned().into());
    }
    let hashes: Vec<_> = all
        .iter()
        .flat_map(Statement::of)
        .map(|statement| statement.hash)
        .collect();
    let measurement = image.measure(layout, &hashes, |_| Ok(()))?;
    let signers = all
        .iter()
        .flat_map(|data| data.signers.iter().map(move |signer| (data, signer)));
    let signatures = signers.map(|(data, signer)| {
        let Statement {
            bytes,
            hash,
            file_digest,
        } = Statement::of(data)?;
        if file_digest != measurement.digest(hash) {
            return Err(cms::changed());
        }
        let digest = signer.hash()?.of(bytes);
        let digest = digest.as_ref();
        check(data, signer, Content { digest, bytes }, known)
    });
    Ok(examined(
        Format::Authenticode,
        &measurement,
        signatures.collect(),
    ))
}

fn check(
    data: &SignedData<'_>,
    signer: &SignerInfo<'_>,
    content: Content<'_>,
    known: &[Certificate],
) -> Result<Signature, Fault> {
    Ok(Signature {
        credentials: Credentials {
            signer: data.check(signer, content, known)?,
            timestamp: timestamp::of(signer, known),
        },
        claims: Claims::of(signer)?,
    })
}

fn examined(
    format: Format,
    file: &Measurement,
    signatures: Vec<Result<Signature, Fault>>,
) -> Examined {
    Examined {
        format,
        sha256: file.sha256,
        size: file.size,
        signatures,
    }
}
