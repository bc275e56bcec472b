//! Files that hold DER, bare or as PEM.

use super::{
    Fault, FaultKind,
    der::{self, INDEFINITE, Reader, SEQUENCE},
};

pub fn is_der(file: &[u8]) -> bool {
    Reader(file)
        .element(SEQUENCE)
        .is_ok_and(|element| element.encoded.len() == file.len())
}

/// The objects in `file` whose PEM label ends with one of `labels`. A DER file is one object.
pub(super) fn objects(file: &[u8], labels: &[&str]) -> Result<Vec<Vec<u8>>, Fault> {
    if is_der(file) {
        return Ok(vec![file.to_vec()]);
    }
    if file.starts_with(&[SEQUENCE, INDEFINITE]) {
        return Err(der::ber());
    }
    let blocks = pem::parse_many(file)
        .map_err(|error| FaultKind::Malformed.because(format_args!("not valid PEM ({error})")))?;
    if blocks.is_empty() {
        return Err(FaultKind::Malformed.because("neither complete PEM nor DER"));
    }
    // The parser passes over a block that has no end, and that block may be a CRL.
    if memchr::memmem::find_iter(file, b"-----BEGIN ").count() != blocks.len() {
        return Err(FaultKind::Malformed.because("a PEM block is cut short"));
    }
    let mut objects = Vec::new();
    for block in blocks {
        if labels.iter().any(|label| block.tag().ends_with(label)) {
            if block.tag().starts_with("ENCRYPTED") || block.headers().get("DEK-Info").is_some() {
                return Err(FaultKind::Unsupported.because(
                    "the key is encrypted; use `openssl pkey -in KEY | binauth sign --key /dev/stdin ...`",
                ));
            }
            objects.push(block.into_contents());
        }
    }
    Ok(objects)
}
