//! Our own format: what `binauth list --json` prints, and a line for each ban.

use std::io::Write;

use serde::{Deserialize, Serialize};
use serde_json::{Deserializer, Value};

use super::{List, MALFORMED, NOT_A_FILE, Parsed, parse_digest};
use crate::{
    bundle,
    policy::{Digest, Record},
    text::json_line,
};

#[derive(Serialize, Deserialize)]
struct Ban {
    banned: Digest,
}

pub(super) fn read(text: &[u8], list: &mut List) -> anyhow::Result<()> {
    let mut count = 0;
    for value in Deserializer::from_slice(text).into_iter() {
        // `jq --slurp` makes an array of the lines.
        let entries = match value? {
            Value::Array(entries) => entries,
            entry => vec![entry],
        };
        for entry in entries {
            count += 1;
            let parsed = parse(list, entry);
            list.note(format_args!("entry {count}"), parsed);
        }
    }
    Ok(())
}

fn parse(list: &mut List, mut entry: Value) -> Parsed {
    if let Ok(Ban { banned }) = Ban::deserialize(&entry) {
        list.bans.push(banned);
        return Ok(());
    }
    parse_digest(entry["sha256"].as_str().ok_or(MALFORMED)?.as_bytes())?;
    // Or this host's next bundle would withdraw it.
    if entry["source"] == bundle::SOURCE {
        entry["source"] = Value::Null;
    }
    for (key, default) in [("id", &list.origin.id), ("source", &list.origin.source)] {
        if entry[key].is_null() {
            entry[key] = default.as_str().into();
        }
    }
    let record = Record::deserialize(entry).map_err(|_| MALFORMED)?;
    record.validate().map_err(|_| NOT_A_FILE)?;
    list.records.push(record);
    Ok(())
}

pub(super) fn write(
    records: &[Record],
    bans: &[Digest],
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    for record in records {
        writeln!(out, "{}", json_line(record)?)?;
    }
    for &banned in bans {
        writeln!(out, "{}", json_line(&Ban { banned })?)?;
    }
    Ok(())
}
