//! Authenticode: the signatures in a PE file's certificate table.

use std::io::{Read, Seek};

use goblin::pe::{
    certificate_table::{AttributeCertificate, AttributeCertificateType},
    data_directories::SIZEOF_DATA_DIRECTORY,
    header::{Header, PE_MAGIC, SIZEOF_COFF_HEADER, SIZEOF_PE_MAGIC},
    optional_header::MAGIC_64,
};

use super::{
    Error, Fault, FaultKind,
    algorithm::Hash,
    cms::{MAX_SIGNATURES, SignedData},
    der::{OCTET_STRING, Reader, SEQUENCE},
    image::{Image, Layout},
    oid,
};

/// Offsets in the optional header.
const CHECKSUM: usize = 64;
const TABLE_ENTRY_32: usize = 128;
const TABLE_ENTRY_64: usize = 144;

pub(super) fn is_pe(head: &[u8]) -> bool {
    head.starts_with(b"MZ")
}

fn malformed(detail: impl std::fmt::Display) -> Fault {
    FaultKind::Malformed.because(format_args!("not a valid PE file ({detail})"))
}

/// All of the file is signed but its checksum, its table of signatures and the pointer to that.
/// Hashing section by section, as the specification words it, gives the same digest unless there
/// are gaps between sections, which it would leave unsigned.
pub(super) fn layout(image: &mut Image<impl Read + Seek>) -> Result<Layout, Error> {
    let header = Header::parse(&image.head).map_err(malformed)?;
    let (Some(optional), PE_MAGIC) = (header.optional_header, header.signature) else {
        return Err(malformed("a header is missing").into());
    };
    let Some(table) = optional.data_directories.get_certificate_table() else {
        return Ok(Layout::default());
    };
    let start = header.dos_header.pe_pointer as usize + SIZEOF_PE_MAGIC + SIZEOF_COFF_HEADER;
    let entry = match optional.standard_fields.magic {
        MAGIC_64 => start + TABLE_ENTRY_64,
        _ => start + TABLE_ENTRY_32,
    };
    let (offset, len) = (u64::from(table.virtual_address), u64::from(table.size));
    if len == 0 {
        return Ok(Layout::default());
    }
    if offset + len > image.len || offset < (entry + SIZEOF_DATA_DIRECTORY) as u64 {
        return Err(malformed("it is cut short, or its signatures are misplaced").into());
    }
    if offset + len < image.len {
        return Err(FaultKind::Altered
            .because("data was added after the signatures")
            .into());
    }
    Ok(Layout {
        tail: image.tail(len)?,
        holes: vec![
            start + CHECKSUM..start + CHECKSUM + size_of::<u32>(),
            entry..entry + SIZEOF_DATA_DIRECTORY,
        ],
    })
}

/// The signatures in a certificate table, each followed by those nested in it.
pub(super) fn signatures(table: &[u8]) -> Result<Vec<SignedData<'_>>, Fault> {
    let mut signatures = Vec::new();
    let mut offset = 0;
    while offset < table.len() {
        let entry = AttributeCertificate::parse(table, &mut offset).map_err(malformed)?;
        if entry.certificate_type != AttributeCertificateType::PkcsSignedData {
            return Err(FaultKind::Unsupported.because("a PE signature that is not PKCS#7"));
        }
        collect(entry.certificate, &mut signatures)?;
    }
    Ok(signatures)
}

fn collect<'a>(der: &'a [u8], signatures: &mut Vec<SignedData<'a>>) -> Result<(), Fault> {
    if signatures.len() == MAX_SIGNATURES {
        return Err(
            FaultKind::Unsupported.because(format_args!("over {MAX_SIGNATURES} signatures"))
        );
    }
    let signature = SignedData::parse(der)?;
    let [signer] = &signature.signers[..] else {
        return Err(malformed("a signature must have one signer"));
    };
    let nested = signer.unsigned(&[oid::AUTHENTICODE_NESTED])?;
    signatures.push(signature);
    nested
        .into_iter()
        .try_for_each(|der| collect(der, signatures))
}

/// What an Authenticode signature signs: a statement of the file's digest.
pub(super) struct Statement<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) hash: Hash,
    pub(super) file_digest: &'a [u8],
}

impl<'a> Statement<'a> {
    pub(super) fn of(signature: &SignedData<'a>) -> Result<Self, Fault> {
        let bytes = match signature.content {
            Some(element) if signature.content_type == oid::AUTHENTICODE_CONTENT => element.content,
            _ => return Err(malformed("the signature is not Authenticode")),
        };
        let mut statement = Reader(bytes);
        statement.bytes(SEQUENCE)?;
        let mut digest = statement.nested(SEQUENCE)?;
        Ok(Self {
            bytes,
            hash: Hash::from_oid(&digest.algorithm()?)?,
            file_digest: digest.bytes(OCTET_STRING)?,
        })
    }
}
