//! Santa's rules, as `santactl rule --export` writes them. They have no paths.

use std::{collections::BTreeMap, io::Write};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{List, MALFORMED, Parsed, parse_digest};
use crate::{
    policy::{Digest, Record},
    text::json_line,
};

#[derive(Deserialize)]
struct Rules {
    rules: Vec<Value>,
}

pub(super) fn read(text: &[u8], list: &mut List) -> anyhow::Result<()> {
    let Rules { rules } = serde_json::from_slice(text)?;
    for (index, rule) in rules.iter().enumerate() {
        let parsed = parse(list, rule);
        list.note(format_args!("rule {}", index + 1), parsed);
    }
    Ok(())
}

fn parse(list: &mut List, rule: &Value) -> Parsed {
    let field = |wanted: &str| {
        let (_, value) = rule
            .as_object()?
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(wanted))?;
        Some(value.as_str()?.trim().to_ascii_uppercase())
    };
    if field("rule_type").ok_or(MALFORMED)? != "BINARY" {
        return Err("it names a signer, not a file's digest");
    }
    let identifier = field("identifier")
        .or_else(|| field("sha256"))
        .ok_or(MALFORMED)?;
    let digest = parse_digest(identifier.as_bytes())?;
    match &*field("policy").ok_or(MALFORMED)? {
        "ALLOWLIST"
        | "ALLOWLIST_COMPILER"
        | "ALLOWLIST_LOCAL_BINARY"
        | "WHITELIST"
        | "WHITELIST_COMPILER" => list.allow_anywhere(digest),
        "BLOCKLIST"
        | "SILENT_BLOCKLIST"
        | "SILENT_GUI_BLOCKLIST"
        | "SILENT_TTY_BLOCKLIST"
        | "BLACKLIST"
        | "SILENT_BLACKLIST" => list.bans.push(digest),
        _ => return Err("its policy neither allows nor blocks outright"),
    }
    Ok(())
}

pub(super) fn write(
    records: &[Record],
    bans: &[Digest],
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    let allowed = (records.iter()).map(|record| (record.sha256, ("ALLOWLIST", &*record.origin.id)));
    let blocked = bans.iter().map(|&ban| (ban, ("BLOCKLIST", "")));
    let rules = BTreeMap::from_iter(allowed.chain(blocked)).into_iter().map(|(digest, (policy, id))| {
        json!({"identifier": digest, "policy": policy, "rule_type": "BINARY", "comment": id})
    });
    Ok(writeln!(
        out,
        "{}",
        json_line(&json!({"rules": Vec::from_iter(rules)}))?
    )?)
}
