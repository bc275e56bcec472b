//! Keylime's runtime policy, bare or in a DSSE envelope, and its flat allowlist.

use std::{collections::BTreeMap, io::Write};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use binauth_policy::{
    Digest,
    text::{Escaped, Sequence, write_json_line},
};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use super::{List, first_word, ima, is_empty, list::Records};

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

/// Names and their digests, in order. As a map, they would take several times the memory.
struct Digests(Vec<(Box<str>, Digest)>);

impl Serialize for Digests {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let files = self.0.chunk_by(|a, b| a.0 == b.0);
        serializer.collect_map(files.map(|file| {
            (
                &file[0].0,
                Sequence(move || file.iter().map(|(_, digest)| digest)),
            )
        }))
    }
}

pub(super) fn write(records: Records<'_>, out: &mut dyn Write) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Written {
        digests: Digests,
        #[serde(flatten)]
        rest: serde_json::Value,
    }

    let name = |path: &[u8]| String::from_utf8_lossy(&ima::measured_name(path)).into();
    let files = records.map(|record| record.map(|it| (name(it.path.as_bytes()), it.sha256)));
    let mut digests = Digests(files.collect::<anyhow::Result<_>>()?);
    digests.0.sort_unstable();
    let rest = json!({
        "meta": {"version": 1, "generator": 0},
        "release": 0,
        "excludes": [],
        "keyrings": {},
        "ima": {"ignored_keyrings": [], "log_hash_alg": "sha1", "dm_policy": null},
        "ima-buf": {},
        "verification-keys": "",
    });
    Ok(write_json_line(out, &Written { digests, rest })?)
}
