use std::{collections::BTreeMap, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::prelude::*;
use serde_json::{Value, json};
use test_support::{pki, seeded};

use super::*;

const SIGSTORE: &str = include_str!("../../../../../../tests/sigstore.sh");
/// In 2023, and so while the certificates are valid.
const TIME: &str = "1700000000";

fn image() -> Digest {
    Digest::of(b"manifest")
}

struct Files(tempfile::TempDir);

impl Files {
    /// `payload` and `statement` say that the image is signed, and `envelope` is what DSSE signs.
    fn new(script: &str) -> Self {
        let payload = json!({"critical": {
            "type": "cosign container image signature",
            "image": {"docker-manifest-digest": format!("sha256:{}", image())},
        }});
        let statement = json!({
            "predicateType": "https://sigstore.dev/cosign/sign/v1",
            "subject": [{"digest": {"sha256": image()}}],
        });
        Self(pki(&format!(
            "{SIGSTORE}
            sigstore; identity ada ada@example.org; openssl pkey -in ada.key -pubout -out ada.pub
            printf %s '{payload}' >payload; printf %s '{statement}' >statement
            wrap() {{ printf 'DSSEv1 28 application/vnd.in-toto+json %s ' $(wc -c <$1); cat $1; }}
            wrap statement >envelope
            {script}"
        )))
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn signer(&self, rule: Value) -> Result<ImageSigner, Fault> {
        let mut whole = json!({"repositories": ["*"]});
        whole
            .as_object_mut()
            .unwrap()
            .extend(rule.as_object().unwrap().clone());
        ImageSigner::of(&serde_json::from_value(whole).unwrap())
    }

    fn identity(&self, identity: &str, issuer: &str) -> ImageSigner {
        let (issuer, root) = (
            format!("https://{issuer}.example.org"),
            self.text("trusted_root.json"),
        );
        self.signer(json!({"identity": identity, "issuer": issuer, "trust_root": root}))
            .unwrap()
    }

    /// With the certificate of `name`, and the log's promise from the file `log`.
    fn layer(&self, file: &str, name: &str, log: &str) -> ImageSignature {
        let annotations = [
            ("dev.cosignproject.cosign/signature", format!("{file}.sig")),
            ("dev.sigstore.cosign/certificate", format!("{name}.pem")),
            ("dev.sigstore.cosign/bundle", format!("{log}.log")),
        ];
        ImageSignature::Layer {
            payload: self.text("payload").into(),
            annotations: BTreeMap::from(
                annotations.map(|(key, file)| (key.into(), self.text(&file))),
            ),
        }
    }

    fn bundle(&self, statement: &str, envelope: &str, mut material: Value) -> ImageSignature {
        material["certificate"] = json!({"rawBytes": self.text("ada.der")});
        let envelope = json!({
            "payloadType": "application/vnd.in-toto+json",
            "payload": BASE64_STANDARD.encode(self.text(statement)),
            "signatures": [{"sig": self.text(&format!("{envelope}.sig"))}],
        });
        let bundle = json!({"dsseEnvelope": envelope, "verificationMaterial": material});
        ImageSignature::Bundle(bundle.to_string().into())
    }
}

fn verdict(signer: &ImageSigner, signatures: &[ImageSignature]) -> Result<(), FaultKind> {
    signer
        .verify(image(), signatures)
        .map_err(|fault| fault.kind)
}

#[test]
fn a_key_accepts_its_own_signature_of_that_image() {
    let files = Files::new(&format!(
        "log ada payload {TIME}; cp payload other; log root other {TIME}"
    ));
    let key = files.text("ada.pub");
    let [own, other] = ["payload", "other"].map(|file| files.layer(file, "ada", file));
    for key in [
        key.clone(),
        format!("# ours\r\n{}\r\n", key.replace('\n', "\r\n")),
    ] {
        let signer = files.signer(json!({"key": key})).unwrap();
        assert_eq!(verdict(&signer, &[other.clone(), own.clone()]), Ok(()));
        assert_eq!(
            verdict(&signer, std::slice::from_ref(&other)),
            Err(FaultKind::Untrusted)
        );
        assert_eq!(verdict(&signer, &[]), Err(FaultKind::Unsigned));
        let moved = signer.verify(Digest::of(b"another"), std::slice::from_ref(&own));
        assert_eq!(moved.unwrap_err().kind, FaultKind::Altered);
    }
    for unfit in [
        files.text("ada.key"),
        files.text("ada.pem"),
        "cosign.pub".into(),
    ] {
        assert!(files.signer(json!({"key": unfit})).is_err());
    }
}

#[test]
fn an_identity_needs_its_authority_its_name_and_a_logged_time() {
    let files = Files::new(&format!(
        "log ada payload {TIME}
        cp payload early; log ada early 1500000000
        authority stranger; identity forged ada@example.org stranger; cp payload foreign; log forged foreign {TIME}
        cp root.key rekor.key; cp payload unlogged; log ada unlogged {TIME}"
    ));
    let ada = files.identity("ada@example.org", "accounts");
    for (file, name, log, expected) in [
        ("payload", "ada", "payload", Ok(())),
        ("early", "ada", "early", Err(FaultKind::NotYetValid)),
        ("early", "ada", "payload", Err(FaultKind::Untrusted)),
        ("unlogged", "ada", "unlogged", Err(FaultKind::Untrusted)),
        ("foreign", "forged", "foreign", Err(FaultKind::Untrusted)),
        ("foreign", "ada", "foreign", Err(FaultKind::Altered)),
    ] {
        assert_eq!(
            verdict(&ada, &[files.layer(file, name, log)]),
            expected,
            "{file} {name} {log}"
        );
    }
    let good = [files.layer("payload", "ada", "payload")];
    assert_eq!(
        verdict(&files.identity("*@example.org", "accounts"), &good),
        Ok(())
    );
    for (identity, issuer) in [
        ("bob@example.org", "accounts"),
        ("ada@example.org", "other"),
    ] {
        assert_eq!(
            verdict(&files.identity(identity, issuer), &good),
            Err(FaultKind::OutOfScope)
        );
    }
}

#[test]
fn a_bundle_counts_with_a_log_or_a_timestamp_and_only_as_a_signature() {
    let files = Files::new(&format!(
        "log ada envelope {TIME}; der64 x509 -in ada.pem >ada.der
        base64 -d envelope.sig | openssl ts -query -sha256 -out query; stamp clock | base64 -w0 >stamp
        sed s/sign/scan/ statement >scan; wrap scan >scanned; log ada scanned {TIME}"
    ));
    let log: Value = serde_json::from_str(&files.text("envelope.log")).unwrap();
    let id = hex::decode(log["Payload"]["logID"].as_str().unwrap()).unwrap();
    let logged = json!({"tlogEntries": [{
        "canonicalizedBody": log["Payload"]["body"],
        "integratedTime": TIME,
        "logIndex": "7",
        "logId": {"keyId": BASE64_STANDARD.encode(id)},
        "inclusionPromise": {"signedEntryTimestamp": log["SignedEntryTimestamp"]},
    }]});
    let stamps = json!([{"signedTimestamp": files.text("stamp")}]);
    let stamped = json!({"timestampVerificationData": {"rfc3161Timestamps": stamps}});
    let ada = files.identity("ada@example.org", "accounts");
    for (material, expected) in [
        (logged, Ok(())),
        (stamped, Ok(())),
        (json!({}), Err(FaultKind::Untrusted)),
    ] {
        assert_eq!(
            verdict(&ada, &[files.bundle("statement", "envelope", material)]),
            expected
        );
    }
    let key = files.signer(json!({"key": files.text("ada.pub")})).unwrap();
    assert_eq!(
        verdict(&key, &[files.bundle("statement", "envelope", json!({}))]),
        Ok(())
    );
    assert_eq!(
        verdict(&key, &[files.bundle("scan", "scanned", json!({}))]),
        Err(FaultKind::Unsigned)
    );
}

#[test]
fn a_damaged_payload_never_passes() {
    let files = Files::new(&format!("log ada payload {TIME}"));
    let (ada, good) = (
        files.identity("*", "accounts"),
        files.layer("payload", "ada", "payload"),
    );
    proptest!(seeded(128), |(at: prop::sample::Index, flip in 1..=u8::MAX)| {
        let mut damaged = good.clone();
        if let ImageSignature::Layer { payload, .. } = &mut damaged {
            *at.get_mut(payload) ^= flip;
        }
        prop_assert!(verdict(&ada, &[damaged]).is_err());
    });
}
