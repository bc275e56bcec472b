//! `binauth sign`.

use std::{
    fs,
    io::Write,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use binauth_host::{files::read_small, replace::replace};
use binauth_policy::{RawPath, software::Purl};
use binauth_sources::signed::files::{self, SignedFile};
use binauth_trust::signature::{Claims, Format, Holder, Signer, Usage, capability_name};
use jiff::Timestamp;
use serde::Serialize;

use super::{
    exit::{Outcome, Stop},
    output::{Output, warn},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Sign {
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The private key: RSA, ECDSA (P-256, P-384) or Ed25519, not encrypted
    #[arg(long)]
    key: PathBuf,
    /// The key's certificate and any intermediate ones. May be repeated
    #[arg(long, required = true)]
    cert: Vec<PathBuf>,
    /// The software and its version, such as pkg:generic/acme/agent@1.4.2
    #[arg(long, value_name = "PURL")]
    id: Option<Purl>,
    /// A role of the software, which its record will carry. May be repeated
    #[arg(long, value_delimiter = ',')]
    role: Vec<String>,
    /// The file may be set-user-ID to this user
    #[arg(long, value_name = "USER")]
    set_uid: Option<String>,
    /// The file may be set-group-ID to this group
    #[arg(long, value_name = "GROUP")]
    set_gid: Option<String>,
    /// The file may have this capability, such as cap_net_raw. May be repeated
    #[arg(long, value_delimiter = ',', value_parser = capability_name)]
    capability: Vec<String>,
    /// Write FILE.p7s for ELF files too, and leave them as they are
    #[arg(long)]
    detached: bool,
    /// Say what would be signed, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    path: RawPath,
    changed: bool,
    format: Format,
    signer: String,
}

impl Sign {
    pub(crate) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let claims = Claims {
            id: self.id.as_ref().map(Purl::to_string),
            roles: self.role.iter().cloned().collect(),
            set_uid: self.set_uid.clone(),
            set_gid: self.set_gid.clone(),
            capabilities: self.capability.iter().cloned().collect(),
        };
        claims
            .validate()
            .map_err(|error| Stop::Usage(format!("the signed attributes: {error}")))?;
        let signer = load_signer(&self.key, &self.cert)?;
        let leaf = &signer.chain.leaf;

        let mut outcome = Outcome::Success;
        for path in &self.files {
            let shown = RawPath::from(path.as_path());
            match sign(path, &signer, &claims, &self)
                .with_context(|| format!("cannot sign {shown}"))
            {
                Ok((format, changed)) => {
                    let state = match (changed, self.dry_run) {
                        (false, _) => "already signed",
                        (true, true) => "would be signed",
                        (true, false) => "signed",
                    };
                    let text = format!("{shown}: {state} by {leaf} ({format})");
                    let signer = leaf.name();
                    output.item(
                        &Report {
                            path: shown,
                            changed,
                            format,
                            signer,
                        },
                        text,
                    )?;
                }
                Err(error) if self.files.len() == 1 => return Err(error),
                Err(error) => {
                    warn(format_args!("{error:#}"));
                    outcome = Outcome::Negative;
                }
            }
        }
        Ok(outcome)
    }
}

/// Warns if hosts would not accept its certificate.
pub(super) fn load_signer(key: &Path, certificates: &[PathBuf]) -> anyhow::Result<Signer> {
    let signer = Signer::new(&read_small(key)?, files::certificates(certificates)?)
        .map_err(|fault| anyhow::anyhow!(fault.detail))
        .with_context(|| format!("cannot use the key {}", RawPath::from(key)))?;
    let leaf = &signer.chain.leaf;
    let fitness = leaf
        .check_usage(Usage::Code, false)
        .and(leaf.check_validity(Timestamp::now()));
    if let Err(fault) = fitness {
        warn(format_args!("warning: {}", fault.detail));
    }
    Ok(signer)
}

/// Returns where the signature is, and whether it is new.
fn sign(
    path: &Path,
    signer: &Signer,
    claims: &Claims,
    args: &Sign,
) -> anyhow::Result<(Format, bool)> {
    let path = fs::canonicalize(path)?;
    let current = SignedFile::open(&path)?;
    let file = &current.file;
    // A detached signature takes precedence, so where there is one, that is what must be renewed.
    let holder = if args.detached || current.detached.is_some() {
        Holder::Neither
    } else {
        Holder::of(file)?
    };
    if holder == Holder::Module && !claims.is_empty() {
        bail!(Stop::Usage(
            "the kernel refuses a module that has signed attributes; add --detached to keep them beside it".into()
        ));
    }
    let mode = file.metadata()?.mode();
    for (bit, claim, flag) in [
        (0o4000, &claims.set_uid, "uid"),
        (0o2000, &claims.set_gid, "gid"),
    ] {
        if mode & bit != 0 && claim.is_none() {
            let shown = RawPath::from(path.as_path());
            warn(format_args!(
                "warning: hosts will refuse {shown} with its set-ID bit; see --set-{flag}"
            ));
        }
    }

    let format = match holder {
        Holder::Neither => Format::Detached,
        _ => Format::Appended,
    };
    let changed = !is_signed_so(&current, format, signer, claims)?;
    if changed && !args.dry_run {
        match holder {
            Holder::Program => replace(&path, Some(file), |out| {
                signer.sign_program(file, claims, out)
            })?,
            Holder::Module => replace(&path, Some(file), |out| signer.sign_module(file, out))?,
            Holder::Neither => {
                let signature = signer.detached(file, claims)?;
                replace(&files::detached_path(&path), None, |out| {
                    out.write_all(&signature)
                })?;
            }
        }
    }
    Ok((format, changed))
}

fn is_signed_so(
    file: &SignedFile,
    format: Format,
    signer: &Signer,
    claims: &Claims,
) -> anyhow::Result<bool> {
    let examined = file
        .examine(&[])?
        .ok()
        .filter(|examined| examined.format == format);
    let mut signatures = examined
        .iter()
        .flat_map(|examined| examined.signatures.iter().flatten());
    Ok(signatures.any(|signature| {
        let chain = &signature.credentials.signer;
        signature.claims == *claims
            && chain.leaf == signer.chain.leaf
            && signer
                .chain
                .issuers
                .iter()
                .all(|issuer| chain.issuers.contains(issuer))
    }))
}
