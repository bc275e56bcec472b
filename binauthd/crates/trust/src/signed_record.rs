//! The signer and claims behind a signed record. They are kept in its attributes, so that it can be
//! judged again when trust changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use binauth_policy::{Digest, Origin, Record, config::Expiry};
use jiff::Timestamp;

use crate::{
    TrustStore,
    signature::{Chain, Credentials, Fault, FaultKind, Signature},
};

/// The `source` of records that rest on a signature.
pub const SOURCE: &str = "signature";

const SIGNER: &str = "signer";
const ROLES: &str = Origin::ROLES;
/// Fingerprints, from the signer to the anchor.
const CHAIN: &str = "chain";
const TIMESTAMP: &str = "timestamp";
const TIMESTAMP_CHAIN: &str = "timestamp_chain";
const VERIFIED: &str = "verified";
/// Present when the software ID is ours and not the signer's.
const UNNAMED: &str = "unsigned_id";

/// The origin of a file that `signature` vouches for.
pub fn origin(signature: &Signature, fallback_id: String, now: Timestamp) -> Origin {
    let Signature {
        credentials,
        claims,
    } = signature;
    let listed = |chain: &Chain| {
        chain
            .certificates()
            .map(|link| link.fingerprint().to_string())
            .collect::<Vec<_>>()
            .join(",")
    };
    let mut attributes = vec![
        (SIGNER, credentials.signer.leaf.name()),
        (CHAIN, listed(&credentials.signer)),
        (VERIFIED, format!("{now:.0}")),
    ];
    if let Some((time, authority)) = &credentials.timestamp {
        attributes.extend([
            (TIMESTAMP, time.to_string()),
            (TIMESTAMP_CHAIN, listed(authority)),
        ]);
    }
    if !claims.roles.is_empty() {
        attributes.push((
            ROLES,
            claims
                .roles
                .clone()
                .into_iter()
                .collect::<Vec<_>>()
                .join(","),
        ));
    }
    if claims.id.is_none() {
        attributes.push((UNNAMED, "true".into()));
    }
    let mut origin = Origin::new(claims.id.clone().unwrap_or(fallback_id), SOURCE);
    origin.attributes.extend(
        attributes
            .into_iter()
            .map(|(name, value)| (name.into(), value)),
    );
    origin
}

/// Whether the two differ only in when they were verified.
pub fn is_repeated(old: &Record, new: &Record) -> bool {
    let undated = |record: &Record| {
        let mut record = record.clone();
        Arc::make_mut(&mut record.origin)
            .attributes
            .remove(VERIFIED);
        record
    };
    undated(old) == undated(new)
}

impl TrustStore {
    /// Keeps the certificates that a new record names.
    pub fn keep(&mut self, credentials: &Credentials) {
        let certificates = credentials.certificates();
        self.chains
            .extend(certificates.map(|link| (link.fingerprint(), link.clone())));
    }

    fn chain(&self, fingerprints: &str) -> Option<Chain> {
        let mut certificates = fingerprints
            .split(',')
            .map(|digits| self.chains.get(&digits.parse().ok()?).cloned());
        Some(Chain {
            leaf: certificates.next()??,
            issuers: certificates.collect::<Option<_>>()?,
        })
    }

    fn judge(&self, record: &Record, expiry: Expiry, now: Timestamp) -> Result<(), Fault> {
        let attribute = |name| record.origin.attributes.get(name);
        let time = |name| attribute(name)?.parse::<Timestamp>().ok();
        let chain = |name| self.chain(attribute(name)?);
        let lost =
            || FaultKind::Untrusted.because("its signer's certificates are not in the policy");
        let credentials = Credentials {
            signer: chain(CHAIN).ok_or_else(lost)?,
            timestamp: time(TIMESTAMP).zip(chain(TIMESTAMP_CHAIN)),
        };
        let verified = time(VERIFIED).unwrap_or(now);
        let time = match expiry {
            Expiry::Keep => Some(verified),
            Expiry::Ignore => None,
            // A clock that has not been set yet must not withdraw anything.
            Expiry::Withdraw => Some(now.max(verified)),
        };
        self.accept(&credentials, &record.path, signed_id(record), time)
            .map(drop)
    }

    /// Those of all the signed records that the store no longer supports, and why. If there are
    /// any, it forgets the certificates that none of the others rests on.
    pub fn withdraw<'a>(
        &mut self,
        records: impl Iterator<Item = &'a Record>,
        expiry: Expiry,
        now: Timestamp,
    ) -> Vec<(Record, Fault)> {
        let mut withdrawn = Vec::new();
        let mut in_use = BTreeSet::<Digest>::new();
        for record in records {
            match self.judge(record, expiry, now) {
                Err(fault) => withdrawn.push((record.clone(), fault)),
                Ok(()) => in_use.extend(fingerprints(&record.origin.attributes)),
            }
        }
        if !withdrawn.is_empty() {
            self.chains
                .retain(|fingerprint, _| in_use.contains(fingerprint));
        }
        withdrawn
    }
}

fn fingerprints(attributes: &BTreeMap<String, String>) -> impl Iterator<Item = Digest> {
    let chains = [CHAIN, TIMESTAMP_CHAIN]
        .into_iter()
        .filter_map(|name| attributes.get(name));
    chains.flat_map(|chain| chain.split(',').flat_map(str::parse))
}

pub fn is_signed(record: &Record) -> bool {
    record.origin.source == SOURCE
}

/// The software ID, if the record's signer gave it.
pub fn signed_id(record: &Record) -> Option<&str> {
    let is_theirs = is_signed(record) && !record.origin.attributes.contains_key(UNNAMED);
    is_theirs.then_some(&record.origin.id)
}

#[cfg(test)]
mod tests {
    use binauth_policy::testing::record;
    use test_support::pki;

    use super::*;
    use crate::{
        Limits, TrustedSigner,
        signature::{Anchor, Certificate, Claims, Usage},
    };

    #[test]
    fn a_timestamp_holds_a_record_only_while_its_authority_is_trusted() {
        let directory =
            pki("authority root; signer past root -enddate 20210101000000Z; clock clock root");
        let [root, past, clock] = ["root.pem", "past.pem", "clock.pem"].map(|name| {
            Certificate::all_in(&std::fs::read(directory.path().join(name)).unwrap())
                .unwrap()
                .remove(0)
        });
        let [stamped, now] =
            ["2020-06-01T00:00Z", "2030-01-01T00:00Z"].map(|time| time.parse().unwrap());
        let chain = |leaf| Chain {
            leaf,
            issuers: vec![root.clone()],
        };
        let signature = Signature {
            credentials: Credentials {
                signer: chain(past),
                timestamp: Some((stamped, chain(clock))),
            },
            claims: Claims::default(),
        };
        let records = [Record {
            origin: origin(&signature, "pkg:generic/a".into(), now).into(),
            ..record("/a", "")
        }];
        let faults = |usages: &[Usage], expiry| {
            let mut store = TrustStore::default();
            store.keep(&signature.credentials);
            for &usage in usages {
                let anchor = Anchor {
                    certificate: root.clone(),
                    usage,
                    pinned: false,
                };
                store.add(TrustedSigner {
                    anchor,
                    limits: Limits::default(),
                });
            }
            let withdrawn = store.withdraw(records.iter(), expiry, now);
            withdrawn
                .into_iter()
                .map(|(_, fault)| fault.kind)
                .collect::<Vec<_>>()
        };
        assert_eq!(
            faults(&[Usage::Code, Usage::Timestamps], Expiry::Withdraw),
            []
        );
        assert_eq!(faults(&[Usage::Code], Expiry::Keep), [FaultKind::Expired]);
        assert_eq!(faults(&[Usage::Code], Expiry::Ignore), []);
        assert_eq!(
            faults(&[Usage::Timestamps], Expiry::Ignore),
            [FaultKind::Untrusted]
        );
    }
}
