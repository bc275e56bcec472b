//! `binauth trust remove`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::bail;
use binauth_policy::{Digest, RawPath, software::Purl};
use binauth_service::control::Client;
use binauth_sources::signed::files;
use binauth_trust::{
    Store, floors,
    signature::{Certificate, Crl},
};

use super::session::{self, commit};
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
        let mut session = session::open(&Client::connect()?)?;
        for item in self.items {
            let before = session.store.clone();
            remove(&mut session.store, &item)?;
            if session.store == before {
                warn(format_args!(
                    "{} is not in the trust store",
                    RawPath::from(item)
                ));
            }
        }
        commit(session, self.change, output)
    }
}

fn remove(store: &mut Store, item: &Path) -> anyhow::Result<()> {
    let text = item.to_string_lossy();
    // openssl prints fingerprints in capitals, with colons.
    let digits = text.replace(':', "").to_lowercase();
    let fingerprints: BTreeSet<Digest> = if let Ok(id) = text.parse::<Purl>() {
        store.floors.0.remove(&floors::software(&id));
        return Ok(());
    } else if digits.len() >= MIN_DIGITS
        && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
        && !item.exists()
    {
        let mut held = fingerprints(&store.anchors(), &store.crls);
        held.retain(|fingerprint| fingerprint.to_string().starts_with(&digits));
        if held.len() > 1 {
            bail!(Stop::Usage(format!(
                "several fingerprints start with {digits}"
            )));
        }
        held
    } else {
        let (certificates, crls) = files::certificates_and_crls(&[item.into()])?;
        fingerprints(&certificates, &crls)
    };
    (store.entries).retain(|entry| !fingerprints.contains(&entry.anchor.certificate.fingerprint()));
    store
        .crls
        .retain(|crl| !fingerprints.contains(&crl.fingerprint()));
    Ok(())
}

fn fingerprints(certificates: &[Certificate], crls: &[Crl]) -> BTreeSet<Digest> {
    let certificates = certificates.iter().map(Certificate::fingerprint);
    certificates
        .chain(crls.iter().map(Crl::fingerprint))
        .collect()
}
