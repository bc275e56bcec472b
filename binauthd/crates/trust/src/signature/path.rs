//! Finds the certificates that lead from a signer to an anchor.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use rustls_pki_types::{CertificateDer, TrustAnchor, UnixTime};
use webpki::{EndEntityCert, Error, ExtendedKeyUsageValidator, KeyPurposeIdIter};

use super::{Certificate, Fault, path_fault};

/// Usage is checked afterwards, where the fault can name the certificate.
struct AnyUsage;

impl ExtendedKeyUsageValidator for AnyUsage {
    fn validate(&self, _: KeyPurposeIdIter<'_, '_>) -> Result<(), Error> {
        Ok(())
    }
}

/// The issuers of `signer`, taken from `others` and ending with `root`, with every signature and
/// constraint along them checked. It prefers a path that is valid at `time`, but settles for one
/// that ever was, so that an expired signer can be told from a stranger.
pub(super) fn find(
    signer: &Certificate,
    others: &[Certificate],
    root: &Certificate,
    time: Timestamp,
) -> Result<Vec<Certificate>, Fault> {
    let offered = || [signer].into_iter().chain(others);
    let starts = offered().map(|certificate| *certificate.validity.start());
    let mut result = find_at(signer, others, root, time);
    for start in starts {
        if let Err(Error::CertExpired { .. } | Error::CertNotValidYet { .. }) = result {
            result = find_at(signer, others, root, start);
        }
    }
    result.map_err(|error| path_fault::explain(&error, signer, others, root))
}

fn find_at(
    signer: &Certificate,
    others: &[Certificate],
    root: &Certificate,
    time: Timestamp,
) -> Result<Vec<Certificate>, Error> {
    let (signer_der, root_der) = (der(signer), der(root));
    let leaf = EndEntityCert::try_from(&signer_der)?;
    // webpki compares names as bytes, so the root goes by each spelling that its name is given.
    let anchor = webpki::anchor_from_trusted_cert(&root_der)?;
    let anchors: Vec<_> = [signer]
        .into_iter()
        .chain(others)
        .map(|certificate| &certificate.issuer)
        .filter(|issuer| **issuer == root.subject)
        .map(|issuer| &issuer.der[..])
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(|spelling| TrustAnchor {
            subject: spelling.into(),
            ..anchor.clone()
        })
        .collect();
    let intermediates: Vec<_> = others.iter().map(der).collect();
    let seconds = time.as_second().try_into().unwrap_or(0);
    let path = leaf.verify_for_usage(
        webpki::ALL_VERIFICATION_ALGS,
        &anchors,
        &intermediates,
        UnixTime::since_unix_epoch(Duration::from_secs(seconds)),
        AnyUsage,
        None,
        None,
    )?;
    let between = path
        .intermediate_certificates()
        .filter_map(|used| others.iter().find(|other| der(other) == used.der()));
    Ok(between.chain([root]).cloned().collect())
}

fn der(certificate: &Certificate) -> CertificateDer<'_> {
    CertificateDer::from(&certificate.der[..])
}
