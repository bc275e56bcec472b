//! The trusted signers, their CRLs and the version floors. They are documents of the policy, so
//! the HMAC covers them and they change in one step with the records that rest on them.

use std::collections::BTreeMap;

use binauth_policy::{Digest, Document, Edit, Preview, RawPath};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Limits,
    floors::Floors,
    signature::{Anchor, Certificate, Credentials, Crl, Fault, FaultKind, Trust},
};

const SIGNERS: Document<Vec<TrustedSigner>> = Document::named("trust-signers");
const CRLS: Document<Vec<Crl>> = Document::named("trust-crls");
const CHAINS: Document<BTreeMap<Digest, Certificate>> = Document::named("trust-chains");
const FLOORS: Document<Floors> = Document::named("trust-floors");

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrustedSigner {
    #[serde(flatten)]
    pub anchor: Anchor,
    #[serde(flatten)]
    pub limits: Limits,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TrustStore {
    pub entries: Vec<TrustedSigner>,
    pub crls: Vec<Crl>,
    /// The certificates that records rest on, by fingerprint.
    pub(crate) chains: BTreeMap<Digest, Certificate>,
    pub floors: Floors,
}

impl TrustStore {
    pub fn of<'a>(policy: impl Into<Preview<'a>>) -> anyhow::Result<Self> {
        let policy = policy.into();
        Ok(Self {
            entries: SIGNERS.read(policy)?.unwrap_or_default(),
            crls: CRLS.read(policy)?.unwrap_or_default(),
            chains: CHAINS.read(policy)?.unwrap_or_default(),
            floors: FLOORS.read(policy)?.unwrap_or_default(),
        })
    }

    /// The edits that turn `old` into this.
    pub fn edits_since(&self, old: &Self) -> serde_json::Result<Vec<Edit>> {
        let edits = [
            (self.entries != old.entries).then(|| SIGNERS.write(Some(&self.entries))),
            (self.crls != old.crls).then(|| CRLS.write(Some(&self.crls))),
            (self.chains != old.chains).then(|| CHAINS.write(Some(&self.chains))),
            (self.floors != old.floors).then(|| FLOORS.write(Some(&self.floors))),
        ];
        edits.into_iter().flatten().collect()
    }

    /// Trusts a certificate, in place of what was said of it before for the same usage.
    pub fn add(&mut self, entry: TrustedSigner) {
        let Anchor {
            certificate, usage, ..
        } = &entry.anchor;
        let is_same = |old: &&mut TrustedSigner| {
            old.anchor.certificate == *certificate && old.anchor.usage == *usage
        };
        match self.entries.iter_mut().find(is_same) {
            Some(old) => *old = entry,
            None => self.entries.push(entry),
        }
    }

    /// Adds a CRL that one of `issuers`, or a certificate that the store holds, has signed. An
    /// older one stays for as long as it says more, so no CRL can take a revocation back.
    pub fn add_crl(&mut self, crl: Crl, issuers: &[Certificate]) -> Result<(), String> {
        if self.crls.iter().any(|old| old.covers(&crl)) {
            return Ok(());
        }
        let anchors = self.entries.iter().map(|entry| &entry.anchor.certificate);
        let known = issuers.iter().chain(anchors).chain(self.chains.values());
        let checks = known
            .filter(|issuer| crl.names(issuer))
            .map(|issuer| crl.check_signed_by(issuer));
        checks
            .reduce(Result::or)
            .ok_or_else(|| {
                format!("the issuer of {crl} is unknown here; give its certificate with --issuer")
            })?
            .map_err(|fault| fault.detail)?;
        self.crls.retain(|old| !crl.covers(old));
        self.crls.push(crl);
        Ok(())
    }

    pub fn anchors(&self) -> Vec<Certificate> {
        self.entries
            .iter()
            .map(|entry| entry.anchor.certificate.clone())
            .collect()
    }

    /// Whether `offered` may vouch for the software `id` at `path`. With no `time`, dates are not
    /// checked.
    pub fn accept(
        &self,
        offered: &Credentials,
        path: &RawPath,
        id: Option<&str>,
        time: Option<Timestamp>,
    ) -> Result<Credentials, Fault> {
        let accept_under = |is_wanted: &dyn Fn(&Limits) -> bool| {
            let entries = self.entries.iter().filter(|entry| is_wanted(&entry.limits));
            let trust = Trust {
                anchors: entries.map(|entry| entry.anchor.clone()).collect(),
                crls: self.crls.clone(),
                now: time.unwrap_or_default(),
                ignore_validity: time.is_none(),
            };
            trust.accept(offered)
        };
        accept_under(&|limits| limits.allow(path, id)).or_else(|fault| {
            if fault.kind != FaultKind::Untrusted {
                return Err(fault);
            }
            let signer = accept_under(&|_| true)?.signer.leaf;
            let software = id.unwrap_or("software without an ID");
            Err(FaultKind::OutOfScope.because(format_args!(
                "{signer} is not trusted for {software} at this path"
            )))
        })
    }
}
