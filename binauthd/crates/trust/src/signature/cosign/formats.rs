//! The two forms in which cosign leaves a signature in a registry.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use binauth_policy::Digest;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::signature::{
    Certificate, Fault, FaultKind,
    algorithm::{Hash, PublicKey, Scheme},
    der::{Reader, SEQUENCE},
};

const STATEMENT: &str = "application/vnd.in-toto+json";
const PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";

/// As the registry has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ImageSignature {
    /// A layer of the manifest with the tag `sha256-DIGEST.sig`, which cosign 2 writes.
    Layer {
        #[serde(with = "hex")]
        payload: Vec<u8>,
        annotations: BTreeMap<String, String>,
    },
    /// A Sigstore bundle that refers to the image, which cosign 3 writes.
    Bundle(#[serde(with = "hex")] Vec<u8>),
}

pub(super) struct Parsed {
    pub(super) message: Vec<u8>,
    pub(super) signature: Vec<u8>,
    /// The digests of the manifests that the message is about.
    pub(super) subjects: Vec<Digest>,
    /// The signer's first, if it has one.
    pub(super) certificates: Vec<Certificate>,
    pub(super) log_entries: Vec<LogEntry>,
    /// RFC 3161 responses.
    pub(super) timestamps: Vec<Vec<u8>>,
}

/// Rekor's promise to log an entry.
pub(super) struct LogEntry {
    /// Its `body`, `integratedTime`, `logID` and `logIndex`.
    pub(super) fields: Value,
    pub(super) signature: Vec<u8>,
}

pub(super) fn public_key(info: &[u8]) -> Result<PublicKey<'_>, Fault> {
    PublicKey::parse(Reader(info).nested(SEQUENCE)?)
}

/// cosign has long used SHA-256 with every key, and now follows the curve.
pub(super) fn has_signed(key: &PublicKey<'_>, message: &[u8], signature: &[u8]) -> bool {
    let signed = |hash| key.signed(Scheme::Plain(hash), message, signature) == Ok(true);
    signed(Hash::Sha256) || signed(Hash::Sha384)
}

pub(super) fn malformed(cause: impl std::fmt::Display) -> Fault {
    FaultKind::Malformed.because(cause)
}

pub(super) fn base64(text: &Value) -> Result<Vec<u8>, Fault> {
    let text = text
        .as_str()
        .ok_or_else(|| malformed("a field is missing"))?;
    BASE64_STANDARD
        .decode(text)
        .map_err(|_| malformed("a field is not base64"))
}

pub(super) fn parse_json(bytes: &[u8]) -> Result<Value, Fault> {
    serde_json::from_slice(bytes).map_err(|error| malformed(format_args!("not JSON ({error})")))
}

pub(super) fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub(super) fn certificate(value: &Value) -> Result<Certificate, Fault> {
    Certificate::parse(&base64(&value["rawBytes"])?)
}

impl ImageSignature {
    pub(super) fn parse(&self) -> Result<Parsed, Fault> {
        match self {
            Self::Layer {
                payload,
                annotations,
            } => layer(payload, annotations),
            Self::Bundle(file) => bundle(&parse_json(file)?),
        }
    }
}

fn layer(payload: &[u8], annotations: &BTreeMap<String, String>) -> Result<Parsed, Fault> {
    let note = |key| {
        annotations
            .get(&format!("dev.sigstore.cosign/{key}"))
            .filter(|it| !it.is_empty())
    };
    let document = |key| {
        note(key)
            .map(|text| parse_json(text.as_bytes()))
            .transpose()
    };
    let critical = &parse_json(payload)?["critical"];
    if critical["type"] != "cosign container image signature" {
        return Err(FaultKind::Unsigned.because("it has a signature that is not for images"));
    }
    let subject = critical["image"]["docker-manifest-digest"].as_str();
    let files = ["certificate", "chain"].into_iter().filter_map(note);
    let certificates: Result<Vec<_>, _> = files
        .map(|pem| Certificate::all_in(pem.as_bytes()))
        .collect();
    let log_entry = document("bundle")?.map(|bundle| {
        let signature = base64(&bundle["SignedEntryTimestamp"]);
        signature.map(|signature| LogEntry {
            fields: bundle["Payload"].clone(),
            signature,
        })
    });
    let timestamp = document("rfc3161timestamp")?.map(|it| base64(&it["SignedRFC3161Timestamp"]));
    Ok(Parsed {
        message: payload.into(),
        signature: base64(&json!(
            annotations.get("dev.cosignproject.cosign/signature")
        ))?,
        subjects: Vec::from_iter(subject.and_then(|it| it.strip_prefix("sha256:")?.parse().ok())),
        certificates: certificates?.concat(),
        log_entries: Vec::from_iter(log_entry.transpose()?),
        timestamps: Vec::from_iter(timestamp.transpose()?),
    })
}

fn bundle(bundle: &Value) -> Result<Parsed, Fault> {
    let (envelope, material) = (&bundle["dsseEnvelope"], &bundle["verificationMaterial"]);
    let payload = base64(&envelope["payload"])?;
    let statement = parse_json(&payload)?;
    // The same signer may attest to anything, such as a scan that the image has failed.
    if envelope["payloadType"] != STATEMENT || statement["predicateType"] != PREDICATE {
        return Err(FaultKind::Unsigned.because("it has an attestation, and no signature"));
    }
    let head = format!("DSSEv1 {} {STATEMENT} {} ", STATEMENT.len(), payload.len());
    let subjects = list(&statement["subject"]).map(|subject| &subject["digest"]["sha256"]);
    let chain = list(&material["x509CertificateChain"]["certificates"]);
    let stamps = list(&material["timestampVerificationData"]["rfc3161Timestamps"]);
    Ok(Parsed {
        signature: base64(&envelope["signatures"][0]["sig"])?,
        subjects: subjects
            .filter_map(|it| it.as_str()?.parse().ok())
            .collect(),
        certificates: material
            .get("certificate")
            .into_iter()
            .chain(chain)
            .map(certificate)
            .collect::<Result<_, _>>()?,
        log_entries: list(&material["tlogEntries"])
            .filter_map(log_entry)
            .collect(),
        timestamps: stamps
            .map(|it| base64(&it["signedTimestamp"]))
            .collect::<Result<_, _>>()?,
        message: [head.into_bytes(), payload].concat(),
    })
}

fn log_entry(entry: &Value) -> Option<LogEntry> {
    // Protocol Buffers write long numbers as text, and leave zeros out.
    let number = |key| entry[key].as_str().unwrap_or("0").parse::<i64>().ok();
    Some(LogEntry {
        fields: json!({
            "body": entry["canonicalizedBody"],
            "integratedTime": number("integratedTime")?,
            "logID": hex::encode(base64(&entry["logId"]["keyId"]).ok()?),
            "logIndex": number("logIndex")?,
        }),
        signature: base64(&entry["inclusionPromise"]["signedEntryTimestamp"]).ok()?,
    })
}
