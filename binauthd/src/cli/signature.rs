//! `binauth signature`.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use jiff::Timestamp;
use serde::Serialize;

use super::{
    exit::{Outcome, Stop},
    output::{Output, warn},
    time,
};
use crate::{
    host::file::open_regular,
    policy::{Digest, RawPath},
    signature::{Anchor, Certificate, Claims, Examined, Fault, Format, Signature, Trust, Usage},
    trust::{
        examiner,
        files::{self, SignedFile},
    },
};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Action {
    /// Check the signature of a program, library, module, script or PE file
    #[command(override_usage = "binauth signature verify <FILE>... --trust <CERT>... [OPTIONS]")]
    Verify(Verify),
    /// The unprivileged child of `enroll --signed` and `watch`
    #[command(hide = true)]
    Examine { file: PathBuf },
}

#[derive(Debug, clap::Args)]
pub(crate) struct Verify {
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The authorities and signers to trust, for code and for timestamps, as PEM or DER. CRLs in
    /// these files count too
    #[arg(long, required = true, num_args = 1.., value_name = "CERT")]
    trust: Vec<PathBuf>,
    /// A certificate revocation list. May be repeated
    #[arg(long, value_name = "FILE")]
    crl: Vec<PathBuf>,
    /// Verify as of this time, such as 2030-01-31 or 2030-01-31T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = time::moment)]
    at: Option<Timestamp>,
    /// Accept certificates that have expired or are not yet valid
    #[arg(long)]
    ignore_expiry: bool,
    /// The detached signature [default: FILE.p7s, if it exists]
    #[arg(long, value_name = "FILE")]
    signature: Option<PathBuf>,
}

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

impl Action {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        match self {
            Self::Verify(args) => verify(args, output),
            Self::Examine { file } => Ok(examiner::serve(&file).map(|()| Outcome::Success)?),
        }
    }
}

fn verify(mut args: Verify, output: Output) -> anyhow::Result<Outcome> {
    // In `--trust ca.pem FILE`, the option has taken the file too.
    if args.files.is_empty() && args.trust.len() > 1 {
        args.files.extend(args.trust.pop());
    }
    if args.files.is_empty() {
        bail!(Stop::Usage("name the file to verify".into()));
    }
    let (known, mut crls) = files::certificates_with_crls(&args.trust)?;
    crls.extend(files::crls(&args.crl)?);
    let anchors = [Usage::Code, Usage::Timestamps]
        .into_iter()
        .flat_map(|usage| {
            (known.iter().cloned()).map(move |certificate| Anchor {
                certificate,
                usage,
                pinned: false,
            })
        });
    let trust = Trust {
        anchors: anchors.collect(),
        crls,
        now: args.at.unwrap_or_else(Timestamp::now),
        ignore_validity: args.ignore_expiry,
    };
    let detached = args.signature.as_deref().map(files::read).transpose()?;

    let mut all_valid = true;
    let mut met = Vec::new();
    for path in &args.files {
        let shown = RawPath::from(path.as_path());
        match examine(path, detached.clone(), &known)
            .with_context(|| format!("cannot read {shown}"))
        {
            Ok(examined) => {
                let intact = examined.iter().flat_map(|it| &it.signatures).flatten();
                met.extend(intact.flat_map(|it| it.credentials.certificates()).cloned());
                all_valid &= report(shown, examined, &trust, output)?;
            }
            Err(error) if args.files.len() == 1 => return Err(error),
            Err(error) => {
                warn(format_args!("{error:#}"));
                all_valid = false;
            }
        }
    }
    let all_used = report_unused_crls(&trust, &met);
    Ok(Outcome::success_if(all_valid && all_used))
}

/// Returns whether every CRL was used. `met` are the certificates that the signatures carried.
pub(super) fn report_unused_crls(trust: &Trust, met: &[Certificate]) -> bool {
    let unused = trust.unused_crls(met);
    for crl in &unused {
        warn(format_args!(
            "{crl} was not used: no certificate that is trusted or in a signature has its issuer's name and key"
        ));
    }
    unused.is_empty()
}

fn examine(
    path: &Path,
    detached: Option<Vec<u8>>,
    known: &[Certificate],
) -> std::io::Result<Result<Examined, Fault>> {
    let file = match detached {
        Some(_) => SignedFile {
            file: open_regular(path)?,
            detached,
        },
        None => SignedFile::open(path)?,
    };
    file.examine(known)
}

/// Prints the verdict, and returns whether the file is valid.
fn report(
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
pub(super) fn describe(
    Signature {
        credentials,
        claims,
    }: &Signature,
) -> String {
    let mut rows = vec![("signer", credentials.signer.leaf.to_string())];
    rows.extend((credentials.signer.issuers.iter()).map(|issuer| ("issuer", issuer.to_string())));
    rows.extend(
        (credentials.timestamp.iter())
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
    (rows
        .iter()
        .map(|(label, value)| format!("\n  {label:<10} {value}")))
    .collect()
}
