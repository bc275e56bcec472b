//! Santa's rules, as `santactl rule --export` writes them. They have no paths.

use std::{
    collections::{BTreeMap, HashMap},
    io::Write,
};

use binauth_policy::{
    Digest,
    text::{Escaped, Sequence, write_json_line},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{List, MALFORMED, is_empty, list::Records, parse_digest};

#[derive(Deserialize)]
struct Rules {
    rules: Vec<Value>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

pub(super) fn read(text: &[u8], list: &mut List) -> anyhow::Result<()> {
    let Rules { rules, others } = serde_json::from_slice(text)?;
    let rules: Vec<_> = rules.iter().map(parse).collect();
    // Santa keeps one rule for a digest: the last.
    let policies: HashMap<_, _> = rules.iter().flatten().cloned().collect();
    for (index, rule) in rules.into_iter().enumerate() {
        let parsed = rule.and_then(|(digest, policy)| {
            match is_allowing(&policy) {
                None => return Err("its policy neither allows nor blocks outright"),
                allows if allows != is_allowing(&policies[&digest]) => {
                    return Err("a later rule for its digest replaces it");
                }
                Some(true) => list.allow_anywhere(digest),
                Some(false) => list.bans.push(digest),
            }
            Ok(())
        });
        list.note(format_args!("rule {}", index + 1), parsed);
    }
    // Such as `file_access_rules`. A plain value, such as a server's cursor, holds no rule.
    for (key, value) in others {
        if (value.is_array() || value.is_object()) && !is_empty(&value) {
            let place = format_args!("key {}", Escaped(key.as_bytes()));
            list.note(place, Err("only the key \"rules\" is read"));
        }
    }
    Ok(())
}

/// A rule's digest and policy.
fn parse(rule: &Value) -> Result<(Digest, String), &'static str> {
    let field = |wanted: &str| {
        let (_, value) = rule
            .as_object()?
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(wanted))?;
        Some(value.as_str()?.trim().to_ascii_uppercase())
    };
    match field("rule_type").as_deref() {
        Some("BINARY") => {}
        Some("CERTIFICATE" | "CDHASH" | "TEAMID" | "SIGNINGID") => {
            return Err("it names a signer, not a file's digest");
        }
        _ => return Err("its rule_type is missing or unknown"),
    }
    let identifier = field("identifier")
        .or_else(|| field("sha256"))
        .ok_or(MALFORMED)?;
    Ok((
        parse_digest(identifier.as_bytes())?,
        field("policy").ok_or(MALFORMED)?,
    ))
}

fn is_allowing(policy: &str) -> Option<bool> {
    match policy {
        "ALLOWLIST"
        | "ALLOWLIST_COMPILER"
        | "ALLOWLIST_LOCAL_BINARY"
        | "WHITELIST"
        | "WHITELIST_COMPILER" => Some(true),
        "BLOCKLIST"
        | "SILENT_BLOCKLIST"
        | "SILENT_GUI_BLOCKLIST"
        | "SILENT_TTY_BLOCKLIST"
        | "BLACKLIST"
        | "SILENT_BLACKLIST" => Some(false),
        _ => None,
    }
}

pub(super) fn write(
    records: Records<'_>,
    bans: &[Digest],
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    let allowed = records.map(|record| record.map(|it| (it.sha256, Some(it.origin))));
    let blocked = bans.iter().map(|&ban| Ok((ban, None)));
    let origins = allowed
        .chain(blocked)
        .collect::<anyhow::Result<BTreeMap<_, _>>>()?;
    let rules = || {
        origins.iter().map(|(digest, origin)| {
            let (policy, id) = origin
                .as_ref()
                .map_or(("BLOCKLIST", ""), |it| ("ALLOWLIST", &it.id));
            json!({"identifier": digest, "policy": policy, "rule_type": "BINARY", "comment": id})
        })
    };
    Ok(write_json_line(
        out,
        &BTreeMap::from([("rules", Sequence(rules))]),
    )?)
}
