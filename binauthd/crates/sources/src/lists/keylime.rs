//! Keylime's runtime policy, bare or in a DSSE envelope, and its flat allowlist.

use std::{collections::BTreeMap, io::Write};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use binauth_policy::{Record, text::Escaped};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{List, first_word, ima, is_empty};

/// These describe the policy, the envelope or the form of IMA's log, and decide nothing.
const DESCRIPTIVE_KEYS: [&str; 5] = ["meta", "release", "ima", "payloadType", "signatures"];

#[derive(Deserialize)]
struct Policy {
    digests: Option<BTreeMap<String, Vec<String>>>,
    #[serde(default)]
    excludes: Vec<String>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

pub(super) fn read(text: &[u8], list: &mut List) -> anyhow::Result<()> {
    let mut lines = text.split(|&byte| byte == b'\n');
    if !lines.any(|line| line.trim_ascii_start().starts_with(b"{")) {
        list.each_line(text, |list, line| {
            let (digest, name) = first_word(line)?;
            ima::allow_measured(list, name.trim_ascii(), digest)
        });
        return Ok(());
    }
    let mut policy: Policy = serde_json::from_slice(text)?;
    // The envelope's signature is not checked.
    if let (None, Some(Value::String(payload))) = (&policy.digests, policy.others.get("payload")) {
        policy = serde_json::from_slice(&decode(payload)?)?;
    }
    for (name, digests) in policy.digests.context("it has no \"digests\"")? {
        for digest in digests {
            let parsed = ima::allow_measured(list, name.as_bytes(), digest.as_bytes());
            list.note(Escaped(name.as_bytes()), parsed);
        }
    }
    for pattern in policy.excludes {
        list.note(
            Escaped(pattern.as_bytes()),
            Err("an exclusion has no equivalent"),
        );
    }
    for (key, value) in policy.others {
        let reason = match &*key {
            key if DESCRIPTIVE_KEYS.contains(&key) => continue,
            "keyrings" | "ima-buf" | "verification-keys" if is_empty(&value) => continue,
            "keyrings" | "ima-buf" | "verification-keys" => {
                "it is about keys or buffers, not files"
            }
            _ => "the key is unknown",
        };
        list.note(format_args!("key {}", Escaped(key.as_bytes())), Err(reason));
    }
    Ok(())
}

/// DSSE allows both of base64's alphabets.
fn decode(payload: &str) -> anyhow::Result<Vec<u8>> {
    let url_safe = payload
        .trim_end_matches('=')
        .replace('+', "-")
        .replace('/', "_");
    BASE64_URL_SAFE_NO_PAD
        .decode(url_safe)
        .context("its payload is not base64")
}

pub(super) fn write(records: &[&Record], out: &mut dyn Write) -> anyhow::Result<()> {
    let mut digests = BTreeMap::<_, Vec<_>>::new();
    for record in records {
        let name =
            String::from_utf8_lossy(&ima::measured_name(record.path.as_bytes())).into_owned();
        digests.entry(name).or_default().push(record.sha256);
    }
    let policy = json!({
        "meta": {"version": 1, "generator": 0},
        "release": 0,
        "digests": digests,
        "excludes": [],
        "keyrings": {},
        "ima": {"ignored_keyrings": [], "log_hash_alg": "sha1", "dm_policy": null},
        "ima-buf": {},
        "verification-keys": "",
    });
    Ok(writeln!(
        out,
        "{}",
        binauth_policy::text::json_line(&policy)?
    )?)
}
