//! `binauth trust add`.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, bail};
use binauth_policy::{RawPath, software::Purl};
use binauth_sources::signed::files;
use binauth_trust::{
    Limits, TrustStore, TrustedSigner,
    signature::{Anchor, Usage},
};
use jiff::Timestamp;

use super::{list, session::commit};
use crate::cli::{
    change::ChangeArgs,
    exit::{Outcome, Stop},
    output::{Output, warn},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Add {
    /// Certificates or CRLs, as PEM or DER
    #[arg(required_unless_present = "crl", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What the certificates may vouch for
    #[arg(
        long = "for",
        value_delimiter = ',',
        default_value = "code",
        value_name = "USAGE"
    )]
    usages: Vec<Usage>,
    /// Trust them only for this file, or below this directory. May be repeated
    #[arg(long, value_name = "PREFIX")]
    path: Vec<PathBuf>,
    /// Trust them only for this software, such as pkg:generic/acme/agent or 'pkg:generic/acme/*'.
    /// May be repeated
    #[arg(long, value_name = "PURL")]
    id: Vec<Purl>,
    /// Trust an authority's own signatures, and not the certificates that it issues
    #[arg(long)]
    pin: bool,
    /// A file that must hold CRLs. May be repeated
    #[arg(long, value_name = "FILE")]
    crl: Vec<PathBuf>,
    /// The issuer of a CRL, if this host has not met it. It does not become trusted
    #[arg(long, value_name = "CERT")]
    issuer: Vec<PathBuf>,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Add {
    pub(super) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let (certificates, mut crls) = files::certificates_and_crls(&self.files)?;
        crls.extend(files::crls(&self.crl)?);
        let (issuers, their_crls) = files::certificates_with_crls(&self.issuer)?;
        crls.extend(their_crls);
        if certificates.is_empty() && !(self.path.is_empty() && self.id.is_empty()) {
            bail!(Stop::Usage(
                "--path and --id limit certificates, not CRLs".into()
            ));
        }
        if self.usages.contains(&Usage::Bundles) && !(self.path.is_empty() && self.id.is_empty()) {
            bail!(Stop::Usage(
                "--path and --id limit signers of code; a bundle may hold anything".into()
            ));
        }
        let prefixes = self.path.iter().map(|path| {
            resolve(path)
                .with_context(|| format!("cannot use the prefix {}", RawPath::from(path.as_path())))
        });
        let limits = Limits::new(prefixes.collect::<Result<_, _>>()?, &self.id);

        let mut entries = Vec::new();
        for certificate in certificates {
            let pinned = self.pin || !certificate.is_authority;
            if let Err(fault) = certificate.check_validity(Timestamp::now()) {
                warn(format_args!("warning: {}", fault.detail));
            }
            for &usage in &self.usages {
                // A certificate that may not issue others for this usage may still sign for it
                // itself.
                certificate
                    .check_usage(usage, !pinned)
                    .or_else(|_| certificate.check_usage(usage, false))
                    .map_err(|fault| Stop::Declined(fault.detail))?;
                let (certificate, limits) = (certificate.clone(), limits.clone());
                entries.push(TrustedSigner {
                    anchor: Anchor {
                        certificate,
                        usage,
                        pinned,
                    },
                    limits,
                });
            }
        }

        let add = |store: &mut TrustStore| {
            entries.iter().for_each(|entry| store.add(entry.clone()));
            for crl in &crls {
                store
                    .add_crl(crl.clone(), &issuers)
                    .map_err(Stop::Declined)?;
            }
            Ok(())
        };
        let describe = |()| {
            let mut lines = entries
                .iter()
                .map(list::describe_entry)
                .chain(crls.iter().map(list::describe_crl));
            lines.try_for_each(|line| output.prose(line))
        };
        commit(&self.change, output, add, describe)
    }
}

/// Without symbolic links, as records' paths are. The last parts need not exist yet.
fn resolve(path: &Path) -> io::Result<RawPath> {
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        resolved.push(part);
        match fs::canonicalize(&resolved) {
            Ok(real) => resolved = real,
            Err(error)
                if error.kind() == io::ErrorKind::NotFound && part != Component::ParentDir => {}
            Err(error) => return Err(error),
        }
    }
    Ok(resolved.into())
}
