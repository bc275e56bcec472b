//! Whether a signer is trusted: anchors, usage, revocation and time.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Certificate, Crl, Fault, FaultKind, Usage, fault::first_success, path};

/// A certificate that is trusted without further proof.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anchor {
    pub certificate: Certificate,
    pub usage: Usage,
    /// Trusted for its own signatures only, even if it is an authority.
    pub pinned: bool,
}

#[derive(Debug)]
pub struct Trust {
    pub anchors: Vec<Anchor>,
    pub crls: Vec<Crl>,
    pub now: Timestamp,
    pub ignore_validity: bool,
}

/// Who made an intact signature, and when.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credentials {
    pub signer: Chain,
    pub timestamp: Option<(Timestamp, Chain)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chain {
    pub leaf: Certificate,
    /// As offered, in any order; once accepted, the leaf's issuers up to the anchor.
    pub issuers: Vec<Certificate>,
}

impl Credentials {
    /// Those of the signer and of the timestamp.
    pub fn certificates(&self) -> impl Iterator<Item = &Certificate> {
        let stamped = self.timestamp.iter().map(|(_, chain)| chain);
        self.signer
            .certificates()
            .chain(stamped.flat_map(Chain::certificates))
    }
}

impl Chain {
    pub fn certificates(&self) -> impl Iterator<Item = &Certificate> {
        [&self.leaf].into_iter().chain(&self.issuers)
    }
}

impl Trust {
    /// Accepts or refuses `offered`, and returns the part of it that the acceptance rests on.
    pub fn accept(&self, offered: &Credentials) -> Result<Credentials, Fault> {
        let stamped = offered
            .timestamp
            .as_ref()
            .map(|(time, authority)| self.accept_timestamp(*time, authority));
        let signer = match (
            self.accept_at(&offered.signer, Usage::Code, self.now),
            &stamped,
        ) {
            (Err(fault), Some(stamped)) if fault.kind == FaultKind::Expired => match stamped {
                Ok((time, _)) => self.accept_at(&offered.signer, Usage::Code, *time),
                Err(Fault { detail, .. }) => Err(FaultKind::Expired.because(format_args!(
                    "{}, and the timestamp does not count: {detail}",
                    fault.detail
                ))),
            },
            (result, _) => result,
        }?;
        let timestamp = stamped.and_then(Result::ok);
        Ok(Credentials { signer, timestamp })
    }

    /// As [`Self::accept`], for policy. That is signed to be applied soon, so no timestamp counts.
    pub(crate) fn accept_for_bundles(&self, offered: &Credentials) -> Result<Credentials, Fault> {
        Ok(Credentials {
            signer: self.accept_at(&offered.signer, Usage::Bundles, self.now)?,
            timestamp: None,
        })
    }

    /// The CRLs that come from no anchor, no anchor's issuer, and none of the certificates `met`.
    pub fn unused_crls(&self, met: &[Certificate]) -> Vec<&Crl> {
        let anchors = || self.anchors.iter().map(|anchor| &anchor.certificate);
        let is_used = |crl: &Crl| {
            anchors().chain(met).any(|issuer| crl.names(issuer))
                || anchors().any(|anchor| anchor.issuer != anchor.subject && crl.is_about(anchor))
        };
        self.crls.iter().filter(|crl| !is_used(crl)).collect()
    }

    fn accept_timestamp(
        &self,
        time: Timestamp,
        authority: &Chain,
    ) -> Result<(Timestamp, Chain), Fault> {
        Ok((time, self.accept_at(authority, Usage::Timestamps, time)?))
    }

    pub(super) fn accept_at(
        &self,
        offered: &Chain,
        usage: Usage,
        time: Timestamp,
    ) -> Result<Chain, Fault> {
        let Chain { leaf, issuers } = offered;
        let anchors = self.anchors.iter().filter(|anchor| anchor.usage == usage);
        let attempts = anchors.filter_map(
            |Anchor {
                 certificate: anchor,
                 pinned,
                 ..
             }| {
                let is_named = offered
                    .certificates()
                    .any(|link| link.issuer == anchor.subject);
                let issuers = if anchor == leaf {
                    Ok(Vec::new())
                } else if *pinned || !anchor.is_authority || !is_named {
                    return None;
                } else if leaf.purposes.is_none() && !leaf.is_authority {
                    Err(leaf.lacks_purpose(usage))
                } else {
                    path::find(leaf, issuers, anchor, time)
                };
                Some(issuers.and_then(|issuers| {
                    let leaf = leaf.clone();
                    self.check(Chain { leaf, issuers }, usage, time)
                }))
            },
        );
        first_success(attempts, || {
            let issuer = &leaf.issuer;
            FaultKind::Untrusted.because(format_args!("{leaf}, issued by {issuer}, is not trusted"))
        })
    }

    fn check(&self, chain: Chain, usage: Usage, time: Timestamp) -> Result<Chain, Fault> {
        for (depth, certificate) in chain.certificates().enumerate() {
            for crl in &self.crls {
                crl.check(certificate, chain.issuers.get(depth))?;
            }
            certificate.check_usage(usage, depth > 0)?;
        }
        if !self.ignore_validity {
            chain
                .certificates()
                .try_for_each(|certificate| certificate.check_validity(time))?;
        }
        Ok(chain)
    }
}
