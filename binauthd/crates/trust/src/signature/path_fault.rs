//! Says why webpki found no path from a signer to an anchor: because there is none, or because it
//! would rest on something that cannot be checked.

use webpki::Error;

use super::{
    Certificate, Fault, FaultKind,
    der::{Reader, SEQUENCE},
    oid,
};

/// webpki refuses any other extension that is marked critical.
const UNDERSTOOD: [&str; 6] = [
    oid::KEY_USAGE,
    oid::SUBJECT_ALT_NAME,
    oid::BASIC_CONSTRAINTS,
    oid::NAME_CONSTRAINTS,
    oid::CRL_DISTRIBUTION_POINTS,
    oid::EXTENDED_KEY_USAGE,
];

/// Tags of a `GeneralName`.
const DNS_NAME: u8 = 0x82;
const DIRECTORY_NAME: u8 = 0xa4;
const IP_ADDRESS: u8 = 0x87;
const MAX_NAMES: (usize, &str) = (1024, "names");

pub(super) fn explain(
    error: &Error,
    signer: &Certificate,
    others: &[Certificate],
    root: &Certificate,
) -> Fault {
    if *error == Error::CaUsedAsEndEntity {
        return FaultKind::WrongUsage.because(format_args!(
            "{signer} is an authority, which signs files only where it is trusted itself"
        ));
    }
    if let Err(fault) = check_links(signer, others, root) {
        return fault;
    }
    let (kind, cause) = match error {
        Error::UnknownIssuer => (FaultKind::Untrusted, "an issuer's certificate is missing"),
        Error::InvalidSignatureForPublicKey
        | Error::UnsupportedSignatureAlgorithmForPublicKeyContext(_) => {
            (FaultKind::Untrusted, "another key signed a certificate")
        }
        Error::EndEntityUsedAsCa => (FaultKind::Untrusted, "an issuer is not an authority"),
        Error::PathLenConstraintViolated => {
            (FaultKind::Untrusted, "it is longer than an issuer allows")
        }
        Error::NameConstraintViolation => (
            FaultKind::Untrusted,
            "an issuer may not vouch for that name",
        ),
        Error::CertExpired { .. } | Error::CertNotValidYet { .. } | Error::InvalidCertValidity => {
            (FaultKind::Untrusted, "its certificates are never all valid")
        }
        Error::UnsupportedCertVersion => {
            (FaultKind::Unsupported, "a certificate is not of version 3")
        }
        Error::UnsupportedSignatureAlgorithmContext(_) => (
            FaultKind::Unsupported,
            "an algorithm has unusual parameters",
        ),
        Error::MaximumPathDepthExceeded
        | Error::MaximumPathBuildCallsExceeded
        | Error::MaximumSignatureChecksExceeded
        | Error::MaximumNameConstraintComparisonsExceeded => (
            FaultKind::Unsupported,
            "it is too long or has too many branches",
        ),
        _ => (
            FaultKind::Untrusted,
            "a certificate breaks the rules of X.509",
        ),
    };
    kind.because(format_args!(
        "no valid chain leads from {signer} to {root}: {cause}"
    ))
}

/// Follows the issuers' names up from `signer`, and fails at the first link that cannot be checked.
fn check_links(
    signer: &Certificate,
    others: &[Certificate],
    root: &Certificate,
) -> Result<(), Fault> {
    let mut below = vec![signer];
    while let Some(&subject) = below.last() {
        check_extensions(subject)?;
        let mut candidates = [root].into_iter().chain(others);
        let Some(issuer) =
            candidates.find(|issuer| issuer.subject == subject.issuer && !below.contains(issuer))
        else {
            break;
        };
        check_signature(subject, issuer)?;
        check_constraints(issuer, &below)?;
        if issuer == root {
            break;
        }
        if issuer.subject.der != subject.issuer.der {
            return Err(FaultKind::Unsupported.because(format_args!(
                "{subject} spells the name of the intermediate {issuer} otherwise; trust that one itself"
            )));
        }
        below.push(issuer);
    }
    Ok(())
}

fn check_signature(subject: &Certificate, issuer: &Certificate) -> Result<(), Fault> {
    let key = issuer
        .public_key()
        .map_err(|Fault { kind, detail }| kind.because(format_args!("{detail} ({issuer})")))?;
    let verifier = subject
        .scheme
        .clone()
        .and_then(|scheme| key.verifier(scheme));
    verifier.map(drop).map_err(|Fault { kind, detail }| {
        kind.because(format_args!("{detail}, and {subject} rests on it"))
    })
}

fn check_extensions(certificate: &Certificate) -> Result<(), Fault> {
    for extension in certificate.extensions() {
        if extension.is_critical && !UNDERSTOOD.contains(&&*extension.oid) {
            let name = match &*extension.oid {
                oid::CERTIFICATE_POLICIES => "certificatePolicies",
                oid::POLICY_MAPPINGS => "policyMappings",
                oid::POLICY_CONSTRAINTS => "policyConstraints",
                oid::INHIBIT_ANY_POLICY => "inhibitAnyPolicy",
                dotted => dotted,
            };
            return Err(FaultKind::Unsupported.because(format_args!(
                "{certificate} has the critical extension {name}"
            )));
        }
    }
    Ok(())
}

/// webpki compares only DNS names and addresses, and refuses a name of any other constrained form.
fn check_constraints(issuer: &Certificate, below: &[&Certificate]) -> Result<(), Fault> {
    // Every certificate has one: its subject.
    let mut forms = vec![DIRECTORY_NAME];
    for mut names in below
        .iter()
        .filter_map(|it| value(it, oid::SUBJECT_ALT_NAME))
    {
        forms.extend(
            names
                .nested(SEQUENCE)?
                .each(MAX_NAMES, |names| Ok(names.any()?.tag))?,
        );
    }
    forms.retain(|form| ![DNS_NAME, IP_ADDRESS].contains(form));
    let Some(mut constraints) = value(issuer, oid::NAME_CONSTRAINTS) else {
        return Ok(());
    };
    let mut lists = constraints.nested(SEQUENCE)?;
    while !lists.is_empty() {
        let subtrees = Reader(lists.any()?.content);
        let constrained = subtrees.each(MAX_NAMES, |list| Ok(list.nested(SEQUENCE)?.any()?.tag))?;
        let what = match constrained.iter().find(|form| forms.contains(form)) {
            Some(&DIRECTORY_NAME) => "directory names",
            Some(_) => "names other than DNS names and IP addresses",
            None => continue,
        };
        return Err(
            FaultKind::Unsupported.because(format_args!("{issuer} has nameConstraints on {what}"))
        );
    }
    Ok(())
}

fn value<'a>(certificate: &'a Certificate, oid: &str) -> Option<Reader<'a>> {
    let mut extensions = certificate.extensions().into_iter();
    Some(extensions.find(|extension| extension.oid == oid)?.value)
}
