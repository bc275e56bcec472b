//! `binauth trust remove`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::bail;
use binauth_policy::{Digest, RawPath, software::Purl};
use binauth_sources::signed::files;
use binauth_trust::{
    TrustStore, floors,
    signature::{Certificate, Crl},
};

use super::session::commit;
use crate::cli::{
    change::ChangeArgs,
    exit::{Outcome, Stop},
    output::{Output, warn},
};

/// The fewest hex digits that stand for a fingerprint.
const MIN_DIGITS: usize = 8;

#[derive(Debug, clap::Args)]
pub(crate) struct Remove {
    /// A certificate or CRL, as its file or as 8 or more digits of its fingerprint; or the
    /// software ID of a floor
    #[arg(required = true, value_name = "WHAT")]
    items: Vec<PathBuf>,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Remove {
    pub(super) fn run(self, output: Output) -> anyhow::Result<Outcome> {
        // Read once, outside the attempts, since a file may be a pipe.
        let targets: Vec<_> = self
            .items
            .iter()
            .map(|item| Target::parse(item))
            .collect::<Result<_, _>>()?;
        let remove_all = |store: &mut TrustStore| {
            let mut absent = Vec::new();
            for (item, target) in self.items.iter().zip(&targets) {
                let before = store.clone();
                target.remove_from(store)?;
                if *store == before {
                    absent.push(RawPath::from(item.as_path()));
                }
            }
            Ok(absent)
        };
        commit(&self.change, output, remove_all, |absent| {
            for item in absent {
                warn(format_args!("{item} is not in the trust store"));
            }
            Ok(())
        })
    }
}

enum Target {
    Floor(Purl),
    FingerprintPrefix(String),
    Fingerprints(BTreeSet<Digest>),
}

impl Target {
    fn parse(item: &Path) -> anyhow::Result<Self> {
        let text = item.to_string_lossy();
        // openssl prints fingerprints in capitals, with colons.
        let digits = text.replace(':', "").to_lowercase();
        Ok(if let Ok(id) = text.parse() {
            Self::Floor(id)
        } else if digits.len() >= MIN_DIGITS
            && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
            && !item.exists()
        {
            Self::FingerprintPrefix(digits)
        } else {
            let (certificates, crls) = files::certificates_and_crls(&[item.into()])?;
            Self::Fingerprints(fingerprints(&certificates, &crls))
        })
    }

    fn remove_from(&self, store: &mut TrustStore) -> anyhow::Result<()> {
        let unwanted = match self {
            Self::Floor(id) => {
                store.floors.0.remove(&floors::software(id));
                return Ok(());
            }
            Self::FingerprintPrefix(digits) => {
                let mut held = fingerprints(&store.anchors(), &store.crls);
                held.retain(|fingerprint| fingerprint.to_string().starts_with(digits));
                if held.len() > 1 {
                    bail!(Stop::Usage(format!(
                        "several fingerprints start with {digits}"
                    )));
                }
                held
            }
            Self::Fingerprints(fingerprints) => fingerprints.clone(),
        };
        store
            .entries
            .retain(|entry| !unwanted.contains(&entry.anchor.certificate.fingerprint()));
        store
            .crls
            .retain(|crl| !unwanted.contains(&crl.fingerprint()));
        Ok(())
    }
}

fn fingerprints(certificates: &[Certificate], crls: &[Crl]) -> BTreeSet<Digest> {
    let certificates = certificates.iter().map(Certificate::fingerprint);
    certificates
        .chain(crls.iter().map(Crl::fingerprint))
        .collect()
}
