//! What is printed of a file's signature, and of the CRLs that it was held against.

use binauth_policy::{Digest, RawPath};
use binauth_trust::signature::{Certificate, Claims, Examined, Fault, Format, Signature, Trust};
use jiff::Timestamp;
use serde::Serialize;

use crate::cli::output::{Output, warn};

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    path: RawPath,
    valid: bool,
    #[serde(flatten)]
    accepted: Option<Accepted<'a>>,
    #[serde(flatten)]
    fault: Option<&'a Fault>,
}

#[derive(Serialize)]
struct Accepted<'a> {
    format: Format,
    sha256: Digest,
    size: u64,
    signer: String,
    fingerprint: Digest,
    issuers: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timestamp: Option<Timestamp>,
    #[serde(flatten)]
    claims: &'a Claims,
}

/// Prints the verdict, and returns whether the file is valid.
pub(super) fn report(
    path: RawPath,
    examined: Result<Examined, Fault>,
    trust: &Trust,
    output: Output,
) -> anyhow::Result<bool> {
    let verdict = examined.and_then(|examined| {
        let signature = examined.accepted(|signature| trust.accept(&signature.credentials))?;
        Ok((examined, signature))
    });
    let text = match &verdict {
        Ok((examined, signature)) => {
            format!("{path}: valid ({}){}", examined.format, describe(signature))
        }
        Err(fault) => format!("{path}: {fault}"),
    };
    let accepted = verdict.as_ref().ok().map(
        |(
            examined,
            Signature {
                credentials,
                claims,
            },
        )| Accepted {
            format: examined.format,
            sha256: examined.sha256,
            size: examined.size,
            signer: credentials.signer.leaf.name(),
            fingerprint: credentials.signer.leaf.fingerprint(),
            issuers: credentials
                .signer
                .issuers
                .iter()
                .map(Certificate::name)
                .collect(),
            timestamp: credentials.timestamp.as_ref().map(|(time, _)| *time),
            claims,
        },
    );
    let (valid, fault) = (verdict.is_ok(), verdict.as_ref().err());
    output.item(
        &Report {
            path,
            valid,
            accepted,
            fault,
        },
        text,
    )?;
    Ok(valid)
}

/// Who signed and what they claim, as indented lines that follow a heading.
pub(crate) fn describe(
    Signature {
        credentials,
        claims,
    }: &Signature,
) -> String {
    let mut rows = vec![("signer", credentials.signer.leaf.to_string())];
    rows.extend(
        credentials
            .signer
            .issuers
            .iter()
            .map(|issuer| ("issuer", issuer.to_string())),
    );
    rows.extend(
        credentials
            .timestamp
            .iter()
            .map(|(time, by)| ("timestamp", format!("{time} by {}", by.leaf))),
    );
    rows.extend(claims.id.iter().map(|id| ("software", id.clone())));
    rows.extend(claims.roles.iter().map(|role| ("role", role.clone())));
    rows.extend(
        claims
            .set_uid
            .iter()
            .map(|user| ("may have", format!("set-user-ID {user}"))),
    );
    rows.extend(
        claims
            .set_gid
            .iter()
            .map(|group| ("may have", format!("set-group-ID {group}"))),
    );
    rows.extend(
        claims
            .capabilities
            .iter()
            .map(|name| ("may have", name.clone())),
    );
    rows.iter()
        .map(|(label, value)| format!("\n  {label:<10} {value}"))
        .collect()
}

/// Returns whether every CRL was used. `met` are the certificates that the signatures carried.
pub(crate) fn report_unused_crls(trust: &Trust, met: &[Certificate]) -> bool {
    let unused = trust.unused_crls(met);
    for crl in &unused {
        warn(format_args!(
            "{crl} was not used: no certificate that is trusted or in a signature has its issuer's name and key"
        ));
    }
    unused.is_empty()
}
