//! `binauth trust list`.

use binauth_policy::Digest;
use binauth_service::control::Client;
use binauth_trust::{
    Limits, TrustStore, TrustedSigner,
    signature::{Anchor, Crl, Usage},
};
use jiff::Timestamp;
use serde::Serialize;

use crate::cli::{exit::Outcome, output::Output};

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
enum Line<'a> {
    Certificate {
        fingerprint: Digest,
        subject: String,
        usage: Usage,
        pinned: bool,
        expires: Timestamp,
        #[serde(flatten)]
        limits: &'a Limits,
    },
    Crl {
        fingerprint: Digest,
        issuer: String,
        issued: Timestamp,
        revoked: usize,
    },
    Floor {
        id: &'a str,
        version: &'a str,
    },
}

pub(super) fn run(output: Output) -> anyhow::Result<Outcome> {
    let store = TrustStore::of(&Client::connect()?.policy_without_records()?)?;
    if store.entries.is_empty() {
        output.prose("No signer is trusted.")?;
    }
    for entry in &store.entries {
        let Anchor {
            certificate,
            usage,
            pinned,
        } = &entry.anchor;
        let line = Line::Certificate {
            fingerprint: certificate.fingerprint(),
            subject: certificate.name(),
            usage: *usage,
            pinned: *pinned,
            expires: *certificate.validity.end(),
            limits: &entry.limits,
        };
        output.item(&line, describe_entry(entry))?;
    }
    for crl in &store.crls {
        let line = Line::Crl {
            fingerprint: crl.fingerprint(),
            issuer: crl.name(),
            issued: crl.issued,
            revoked: crl.entries(),
        };
        output.item(&line, describe_crl(crl))?;
    }
    for (id, version) in &store.floors.0 {
        output.item(
            &Line::Floor { id, version },
            format_args!("floor of {id}: {}", version.escape_debug()),
        )?;
    }
    Ok(Outcome::Success)
}

pub(super) fn describe_entry(TrustedSigner { anchor, limits }: &TrustedSigner) -> String {
    let Anchor {
        certificate,
        usage,
        pinned,
    } = anchor;
    format!(
        "{} {certificate}, valid until {}\n  for {usage}: {limits}\n  fingerprint {}",
        if *pinned { "signer" } else { "authority" },
        certificate.validity.end(),
        certificate.fingerprint(),
    )
}

pub(super) fn describe_crl(crl: &Crl) -> String {
    format!(
        "{crl}, revoking {}\n  fingerprint {}",
        crl.entries(),
        crl.fingerprint()
    )
}
