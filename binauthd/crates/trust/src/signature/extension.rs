//! The extensions of certificates and CRLs.

use super::{
    Fault,
    der::{BOOLEAN, OCTET_STRING, Reader, SEQUENCE},
};

pub(super) struct Extension<'a> {
    pub(super) oid: String,
    pub(super) is_critical: bool,
    pub(super) value: Reader<'a>,
}

/// Reads an `Extensions` element.
pub(super) fn extensions(mut reader: Reader<'_>) -> Result<Vec<Extension<'_>>, Fault> {
    reader.nested(SEQUENCE)?.each((64, "extensions"), |list| {
        let mut extension = list.nested(SEQUENCE)?;
        Ok(Extension {
            oid: extension.oid()?,
            is_critical: extension
                .optional(BOOLEAN)?
                .is_some_and(|flag| flag.0 != [0]),
            value: extension.nested(OCTET_STRING)?,
        })
    })
}
