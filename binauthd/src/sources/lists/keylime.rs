//! Keylime's runtime policy, bare or in a DSSE envelope, and its flat allowlist.

use std::{collections::BTreeMap, io::Write};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::json;

use super::{List, first_word, ima};
use crate::{policy::Record, text::Escaped};

#[derive(Deserialize)]
struct Policy {
    digests: Option<BTreeMap<String, Vec<String>>>,
    #[serde(default)]
    excludes: Vec<String>,
    /// Of an envelope. Its signature is not checked.
    payload: Option<String>,
}

pub(super) fn read(text: &[u8], list: &mut List) -> anyhow::Result<()> {
    if !text.trim_ascii_start().starts_with(b"{") {
        list.each_line(text, |list, line| {
            let (digest, name) = first_word(line)?;
            ima::allow_measured(list, name.trim_ascii(), digest)
        });
        return Ok(());
    }
    let mut policy: Policy = serde_json::from_slice(text)?;
    if let Some(payload) = policy.payload {
        let payload = BASE64_STANDARD
            .decode(payload)
            .context("its payload is not base64")?;
        policy = serde_json::from_slice(&payload)?;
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
    Ok(())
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
    Ok(writeln!(out, "{}", crate::text::json_line(&policy)?)?)
}
