//! Signatures by a certificate that Fulcio issued to an identity. It lasts for minutes, so a log or
//! a timestamp must show that the signature was made in that time.

use binauth_policy::{
    config::signed_images::{Rule, fits},
    text::quoted,
};
use jiff::Timestamp;
use serde_json::Value;

use super::formats::{
    LogEntry, Parsed, base64, certificate, has_signed, list, malformed, parse_json, public_key,
};
use crate::signature::{
    Anchor, Certificate, Chain, Fault, FaultKind, Trust, Usage,
    der::{Reader, SEQUENCE, UTF8_STRING},
    fault::first_success,
    oid, timestamp,
};

/// The tags of an email address and of a URI among a certificate's names.
const NAME_TAGS: [u8; 2] = [0x81, 0x86];

pub(super) struct Identity {
    name: String,
    issuer: String,
    authorities: Vec<Trusted<Vec<Certificate>>>,
    timestamp_authorities: Vec<Trusted<Vec<Certificate>>>,
    logs: Vec<Trusted<Vec<u8>>>,
}

/// A key, or a chain up to its root, and when it counts.
struct Trusted<T> {
    item: T,
    period: std::ops::RangeInclusive<Timestamp>,
}

impl<T> Trusted<T> {
    fn new(item: T, entry: &Value) -> Result<Self, Fault> {
        let time = |key, otherwise| match entry["validFor"][key].as_str() {
            Some(text) => text
                .parse()
                .map_err(|_| malformed(format_args!("{} is not a time", quoted(text)))),
            None => Ok(otherwise),
        };
        let period = time("start", Timestamp::MIN)?..=time("end", Timestamp::MAX)?;
        Ok(Self { item, period })
    }
}

fn at<T>(all: &[Trusted<T>], time: Timestamp) -> impl Iterator<Item = &T> {
    all.iter()
        .filter(move |it| it.period.contains(&time))
        .map(|it| &it.item)
}

impl Identity {
    pub(super) fn of(rule: &Rule) -> Result<Self, Fault> {
        let root = parse_json(rule.trust_root.as_deref().unwrap_or_default().as_bytes())?;
        let chains = |key| {
            let chain = |entry: &Value| {
                let links = list(&entry["certChain"]["certificates"]).map(certificate);
                Trusted::new(links.collect::<Result<_, _>>()?, entry)
            };
            list(&root[key]).map(chain).collect::<Result<Vec<_>, _>>()
        };
        let log =
            |log: &Value| Trusted::new(base64(&log["publicKey"]["rawBytes"])?, &log["publicKey"]);
        let identity = Self {
            name: rule.identity.clone().unwrap_or_default(),
            issuer: rule.issuer.clone().unwrap_or_default(),
            authorities: chains("certificateAuthorities")?,
            timestamp_authorities: chains("timestampAuthorities")?,
            logs: list(&root["tlogs"]).map(log).collect::<Result<_, _>>()?,
        };
        if identity.authorities.is_empty()
            || identity.logs.is_empty() && identity.timestamp_authorities.is_empty()
        {
            return Err(malformed(
                "it needs a certificate authority, and a log or a timestamp authority",
            ));
        }
        Ok(identity)
    }

    pub(super) fn verify(&self, parsed: &Parsed) -> Result<(), Fault> {
        let Some(leaf) = parsed.certificates.first() else {
            return Err(FaultKind::Untrusted.because("it is signed with a key, not by an identity"));
        };
        if !has_signed(&leaf.public_key()?, &parsed.message, &parsed.signature) {
            return Err(FaultKind::Altered.because("its signature is not that of its certificate"));
        }
        let logged = parsed
            .log_entries
            .iter()
            .filter_map(|it| self.logged_at(it, &parsed.signature));
        let stamped = parsed
            .timestamps
            .iter()
            .filter_map(|it| self.stamped_at(it, &parsed.signature));
        let attempts = logged.chain(stamped).map(|time| {
            accept(
                &parsed.certificates,
                at(&self.authorities, time),
                Usage::Code,
                time,
            )
        });
        first_success(attempts, || {
            FaultKind::Untrusted
                .because("no log or timestamp authority of the trust root says when it was signed")
        })?;
        let (names, issuer) = claims(leaf)?;
        if issuer == self.issuer && names.iter().any(|name| fits(&self.name, name)) {
            return Ok(());
        }
        Err(FaultKind::OutOfScope.because(format_args!(
            "it is signed by {} of {}",
            quoted(names.join(", ")),
            quoted(issuer)
        )))
    }

    fn logged_at(&self, entry: &LogEntry, signature: &[u8]) -> Option<Timestamp> {
        let field = |key| &entry.fields[key];
        let time = Timestamp::from_second(field("integratedTime").as_i64()?).ok()?;
        let promise = format!(
            r#"{{"body":{},"integratedTime":{},"logID":{},"logIndex":{}}}"#,
            field("body"),
            field("integratedTime"),
            field("logID"),
            field("logIndex")
        );
        let mut keys = at(&self.logs, time).filter_map(|key| public_key(key).ok());
        keys.find(|key| has_signed(key, promise.as_bytes(), &entry.signature))?;
        let spec = &parse_json(&base64(field("body")).ok()?).ok()?["spec"];
        let in_envelope = list(&spec["signatures"]).map(|it| &it["signature"]);
        let mut logged = in_envelope.chain([&spec["signature"]["content"]]);
        logged
            .any(|it| base64(it).is_ok_and(|it| it == signature))
            .then_some(time)
    }

    fn stamped_at(&self, response: &[u8], signature: &[u8]) -> Option<Timestamp> {
        let mut response = Reader(response).nested(SEQUENCE).ok()?;
        let _status = response.any().ok()?;
        let known = self
            .timestamp_authorities
            .iter()
            .flat_map(|it| it.item.clone());
        let (time, chain) = timestamp::check(response.0, signature, &Vec::from_iter(known))?;
        let offered = Vec::from_iter(chain.certificates().cloned());
        accept(
            &offered,
            at(&self.timestamp_authorities, time),
            Usage::Timestamps,
            time,
        )
        .ok()?;
        Some(time)
    }
}

/// Whether the first of `offered` led to the root of one of these chains at that time.
fn accept<'a>(
    offered: &[Certificate],
    chains: impl Iterator<Item = &'a Vec<Certificate>>,
    usage: Usage,
    time: Timestamp,
) -> Result<(), Fault> {
    let attempts = chains.filter_map(|chain| {
        let ((leaf, others), (root, between)) = (offered.split_first()?, chain.split_last()?);
        let trust = Trust {
            anchors: vec![Anchor {
                certificate: root.clone(),
                usage,
                pinned: false,
            }],
            crls: Vec::new(),
            now: time,
            ignore_validity: false,
        };
        let chain = Chain {
            leaf: leaf.clone(),
            issuers: [between, others].concat(),
        };
        Some(trust.accept_at(&chain, usage, time).map(drop))
    });
    first_success(attempts, || {
        FaultKind::Untrusted.because(format_args!("the trust root has no authority for {time}"))
    })
}

/// The names that a certificate is for, and who vouched for them.
fn claims(certificate: &Certificate) -> Result<(Vec<String>, String), Fault> {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let (mut names, mut issuer) = (Vec::new(), String::new());
    for mut extension in certificate.extensions() {
        match &*extension.oid {
            oid::SUBJECT_ALT_NAME => {
                let all = extension
                    .value
                    .nested(SEQUENCE)?
                    .each((64, "names"), Reader::any)?;
                names.extend(
                    all.iter()
                        .filter(|it| NAME_TAGS.contains(&it.tag))
                        .map(|it| text(it.content)),
                );
            }
            oid::FULCIO_ISSUER => issuer = text(extension.value.bytes(UTF8_STRING)?),
            oid::FULCIO_ISSUER_AS_BYTES if issuer.is_empty() => issuer = text(extension.value.0),
            _ => {}
        }
    }
    Ok((names, issuer))
}
