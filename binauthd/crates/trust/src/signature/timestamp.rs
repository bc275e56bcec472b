//! RFC 3161 timestamps: an authority's word that a signature existed at some time.

use jiff::Timestamp;

use super::{
    Certificate, Chain,
    algorithm::Hash,
    cms::{Content, SignedData, SignerInfo},
    der::{INTEGER, OCTET_STRING, Reader, SEQUENCE},
    oid,
};

/// The first intact timestamp on `stamped`. Anyone can remove a timestamp, so a damaged one
/// counts as none.
pub(super) fn of(stamped: &SignerInfo<'_>, known: &[Certificate]) -> Option<(Timestamp, Chain)> {
    let tokens = stamped.unsigned(&[oid::TIMESTAMP_TOKEN, oid::AUTHENTICODE_TIMESTAMP_TOKEN]);
    tokens
        .ok()?
        .iter()
        .find_map(|token| check(token, stamped.signature, known))
}

pub(super) fn check(
    token: &[u8],
    signature: &[u8],
    known: &[Certificate],
) -> Option<(Timestamp, Chain)> {
    let token = SignedData::parse(token).ok()?;
    let bytes = token.content?.content;
    let mut info = Reader(bytes).nested(SEQUENCE).ok()?;
    info.bytes(INTEGER).ok()?;
    info.oid().ok()?;
    let mut imprint = info.nested(SEQUENCE).ok()?;
    let expected = Hash::from_oid(&imprint.algorithm().ok()?)
        .ok()?
        .of(signature);
    if token.content_type != oid::TIMESTAMP_INFO
        || imprint.bytes(OCTET_STRING).ok()? != expected.as_ref()
    {
        return None;
    }
    info.bytes(INTEGER).ok()?;
    let signer = token.signers.first()?;
    let digest = signer.hash().ok()?.of(bytes);
    let digest = digest.as_ref();
    let authority = token.check(signer, Content { digest, bytes }, known).ok()?;
    Some((info.time().ok()?, authority))
}
