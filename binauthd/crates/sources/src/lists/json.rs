//! Our own format: what `binauth list --json` prints, and a line for each ban.

use std::io::Write;

use binauth_policy::{
    Digest, InvalidRecord, JsonRecord,
    text::{Escaped, write_json_line},
};
use binauth_trust::bundle;
use serde::{Deserialize, Serialize};
use serde_json::{Deserializer, Value, value::RawValue};

use super::{List, MALFORMED, NOT_A_FILE, list::Records, parse_digest};

const BAD_KEY: &str = "a key is unknown, repeated or missing, or has a wrong value";
const BESIDE_BAN: &str = "a ban has no other key; this one holds for everyone, everywhere";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Ban {
    banned: Digest,
}

/// The reason for leaving an entry out, and what the parser said of it.
type Flaw = (&'static str, Option<serde_json::Error>);

pub(super) fn read(text: &[u8], list: &mut List) -> anyhow::Result<()> {
    let mut count = 0;
    for value in Deserializer::from_slice(text).into_iter::<&RawValue>() {
        let value = value?;
        // `jq --slurp` makes an array of the lines.
        let entries = if value.get().starts_with('[') {
            serde_json::from_str(value.get())?
        } else {
            vec![value]
        };
        for entry in entries {
            count += 1;
            if let Err((reason, error)) = parse(list, entry.get()) {
                let detail = error.map(|error| summary(&error)).unwrap_or_default();
                list.note(format_args!("entry {count}{detail}"), Err(reason));
            }
        }
    }
    Ok(())
}

/// The parser's error without its list of expected keys, and without its position, which counts
/// from the entry and not from the file.
fn summary(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let (text, _) = text.rsplit_once(" at line ").unwrap_or((&text, ""));
    let (text, _) = text.split_once(", expected one of").unwrap_or((text, ""));
    format!(": {:.200}", Escaped(text.as_bytes()).to_string())
}

fn parse(list: &mut List, text: &str) -> Result<(), Flaw> {
    let entry: Value = serde_json::from_str(text).map_err(|error| (MALFORMED, Some(error)))?;
    let digest = |text: &str| parse_digest(text.as_bytes()).map_err(|reason| (reason, None));
    if let Some(banned) = entry["banned"].as_str() {
        list.bans.push(digest(banned)?);
        let alone = serde_json::from_str::<Ban>(text);
        return alone.map(drop).map_err(|error| (BESIDE_BAN, Some(error)));
    }
    entry["sha256"].as_str().map(digest).transpose()?;
    let bad_key = |error| (BAD_KEY, Some(error));
    let mut json: JsonRecord = serde_json::from_str(text).map_err(bad_key)?;
    // An imported record must not count as a bundle's, or this host's next bundle would withdraw
    // it.
    json.source.take_if(|source| source == bundle::SOURCE);
    json.source
        .get_or_insert_with(|| list.origin.source.clone());
    json.id.get_or_insert_with(|| list.origin.id.clone());
    let record = json.into_record().map_err(bad_key)?;
    match record.validate() {
        Ok(()) => {}
        Err(InvalidRecord::Path(_)) => return Err((NOT_A_FILE, None)),
        Err(_) => return Err(("its attributes or its scope exceed the limits", None)),
    }
    list.records.push(record);
    Ok(())
}

pub(super) fn write(
    records: Records<'_>,
    bans: &[Digest],
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    for record in records {
        write_json_line(&mut *out, &record?)?;
    }
    for &banned in bans {
        write_json_line(&mut *out, &Ban { banned })?;
    }
    Ok(())
}
