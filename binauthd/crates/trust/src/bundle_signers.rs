//! Who may change a host's policy by signature: the signers that it trusts for bundles.

use std::io::Cursor;

use binauth_policy::Preview;
use jiff::Timestamp;

use crate::{
    Limits, TrustStore, TrustedSigner,
    signature::{self, Anchor, Certificate, FaultKind, Trust, Usage},
};

/// Whether `policy` trusts anyone for bundles.
pub fn has_signer(policy: Preview<'_>) -> bool {
    TrustStore::of(policy).is_ok_and(|store| store.has_bundle_signer())
}

impl TrustStore {
    pub(crate) fn has_bundle_signer(&self) -> bool {
        self.bundle_signers_expiry().is_some()
    }

    /// When the last certificate that is trusted for bundles expires.
    pub fn bundle_signers_expiry(&self) -> Option<Timestamp> {
        let anchors = self.entries.iter().map(|entry| &entry.anchor);
        let for_bundles = anchors.filter(|anchor| anchor.usage == Usage::Bundles);
        for_bundles
            .map(|anchor| *anchor.certificate.validity.end())
            .max()
    }

    /// Trusts exactly these for bundles.
    pub fn set_bundle_signers(&mut self, certificates: &[Certificate]) {
        self.entries.retain(|TrustedSigner { anchor, .. }| {
            anchor.usage != Usage::Bundles || certificates.contains(&anchor.certificate)
        });
        for certificate in certificates {
            self.add(TrustedSigner {
                anchor: Anchor {
                    certificate: certificate.clone(),
                    usage: Usage::Bundles,
                    pinned: !certificate.is_authority,
                },
                limits: Limits::default(),
            });
        }
    }

    pub fn trust(&self, now: Timestamp) -> Trust {
        Trust {
            anchors: self
                .entries
                .iter()
                .map(|entry| entry.anchor.clone())
                .collect(),
            crls: self.crls.clone(),
            now,
            ignore_validity: false,
        }
    }

    /// Checks a detached CMS `signature`, as DER or PEM, over `content`, and returns its signer.
    /// A refusal is a [`signature::Fault`].
    pub fn verify_for_bundles(
        &self,
        content: &[u8],
        signature: &[u8],
        now: Timestamp,
    ) -> anyhow::Result<Certificate> {
        let trust = self.trust(now);
        let examined =
            match signature::examine(Cursor::new(content), Some(signature), &self.anchors()) {
                Ok(examined) => examined,
                Err(signature::Error::Fault(fault)) => return Err(fault.into()),
                Err(signature::Error::Io(error)) => return Err(error.into()),
            };
        let accepted = examined
            .accepted(|signature| trust.accept_for_bundles(&signature.credentials))
            .map_err(|mut fault| {
                if fault.kind == FaultKind::Untrusted && fault.detail.ends_with("trusted") {
                    fault.detail.push_str(" for bundles");
                }
                fault
            })?;
        Ok(accepted.credentials.signer.leaf)
    }
}

#[cfg(test)]
mod tests {
    use binauth_policy::Policy;
    use test_support::pki;

    use super::*;
    use crate::signature::{Claims, Fault, Signer};

    #[test]
    fn a_signer_serves_only_the_usage_that_it_is_trusted_for() {
        let directory = pki("authority root; signer fleet root");
        let bytes = |name| std::fs::read(directory.path().join(name)).unwrap();
        let read = |name| Certificate::all_in(&bytes(name)).unwrap();
        let key = bytes("fleet.key");
        let signer = Signer::new(&key, read("fleet.pem")).unwrap();
        let signature = signer
            .detached(Cursor::new("text"), &Claims::default())
            .unwrap();
        let examined = signature::examine(Cursor::new("text"), Some(&signature), &[]).unwrap();

        for usage in [Usage::Bundles, Usage::Code] {
            let mut store = TrustStore::default();
            store.add(TrustedSigner {
                anchor: Anchor {
                    certificate: read("root.pem").remove(0),
                    usage,
                    pinned: false,
                },
                limits: Limits::default(),
            });
            let mut policy = Policy::default();
            let edits = store.edits_since(&TrustStore::default()).unwrap();
            policy.apply(&policy.plan(edits).unwrap());
            let fault = |content| {
                let error = TrustStore::of(&policy)
                    .unwrap()
                    .verify_for_bundles(content, &signature, Timestamp::now())
                    .err()?;
                Some(error.downcast::<Fault>().unwrap().kind)
            };
            let for_bundles = usage == Usage::Bundles;
            assert_eq!(has_signer((&policy).into()), for_bundles);
            assert_eq!(
                fault(b"text"),
                (!for_bundles).then_some(FaultKind::Untrusted)
            );
            assert_eq!(fault(b"next"), Some(FaultKind::Altered));
            let as_code = examined.accepted(|signature| {
                store.accept(&signature.credentials, &b"/a"[..].into(), None, None)
            });
            assert_eq!(as_code.is_ok(), !for_bundles);
        }
    }
}
