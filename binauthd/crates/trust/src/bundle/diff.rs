//! What differs between two bundles.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use binauth_policy::{
    Digest, Item, Record,
    text::{Escaped, counted},
};
use serde::Serialize;
use serde_json::Value;

use super::Bundle;

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "change", rename_all = "kebab-case")]
pub enum Difference<'a> {
    Setting {
        name: &'static str,
        old: Option<String>,
        new: Option<String>,
    },
    Added(&'a Record),
    Removed(&'a Record),
    /// One record takes the place of another at the same path.
    Changed {
        #[serde(flatten)]
        new: &'a Record,
        old: &'a Record,
    },
    /// Files that one of the two bundles has for an image, and the other has not.
    Image {
        id: &'a str,
        name: &'a str,
        added: usize,
        removed: usize,
    },
    /// A line of the profiles that only one of the two has.
    Profiles {
        line: &'a str,
        added: bool,
    },
    Banned {
        sha256: Digest,
    },
    Unbanned {
        sha256: Digest,
    },
}

/// Settings first, then records by path, images and bans.
pub fn between<'a>(old: Option<&'a Bundle>, new: &'a Bundle) -> Vec<Difference<'a>> {
    static NOTHING: BTreeSet<Item> = BTreeSet::new();
    let old_settings = old.map(|old| old.manifest.settings());
    let settings =
        new.manifest
            .settings()
            .into_iter()
            .enumerate()
            .filter_map(|(index, (name, new))| {
                let old = old_settings.as_ref().and_then(|old| old[index].1.clone());
                (old != new).then_some(Difference::Setting { name, old, new })
            });
    let profiles = lines(
        old.map_or("", |old| &old.manifest.profiles),
        &new.manifest.profiles,
    );
    let mut images = BTreeMap::<_, [usize; 2]>::new();
    let (old, new) = (old.map_or(&NOTHING, |old| &old.items), &new.items);
    let (mut paths, mut bans) = (BTreeMap::<_, [Vec<_>; 2]>::new(), Vec::new());
    for item in old.symmetric_difference(new) {
        match (item, new.contains(item)) {
            (&Item::Ban(sha256), true) => bans.push(Difference::Banned { sha256 }),
            (&Item::Ban(sha256), false) => bans.push(Difference::Unbanned { sha256 }),
            (Item::Record(record), is_new) => {
                paths.entry(&record.path).or_default()[usize::from(is_new)].push(record)
            }
            (Item::ImageFile(Record { origin, .. }), is_new) => {
                let name = origin.attributes.get("name").map_or("", String::as_str);
                images.entry((name, &*origin.id)).or_default()[usize::from(is_new)] += 1
            }
            _ => {}
        }
    }
    let records = paths
        .into_iter()
        .flat_map(|(path, [old, new])| match (&old[..], &new[..]) {
            (&[old], &[new]) if !path.is_empty() => vec![Difference::Changed { new, old }],
            _ => old
                .into_iter()
                .map(Difference::Removed)
                .chain(new.into_iter().map(Difference::Added))
                .collect(),
        });
    let images = images
        .into_iter()
        .map(|((name, id), [removed, added])| Difference::Image {
            id,
            name,
            added,
            removed,
        });
    settings
        .chain(profiles)
        .chain(records)
        .chain(images)
        .chain(bans)
        .collect()
}

/// All from the first line that differs to the last, since a line's meaning depends on its table.
fn lines<'a>(old: &'a str, new: &'a str) -> Vec<Difference<'a>> {
    let [old, new] = [old, new].map(|text| text.lines().collect::<Vec<_>>());
    let start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[start..], &new[start..]);
    let end = old
        .iter()
        .rev()
        .zip(new.iter().rev())
        .take_while(|(a, b)| a == b)
        .count();
    let side = |lines: &[&'a str], added| {
        lines[..lines.len() - end]
            .iter()
            .map(|line| Difference::Profiles { line, added })
            .collect::<Vec<_>>()
    };
    [side(old, false), side(new, true)]
        .into_iter()
        .flatten()
        .collect()
}

/// A record's facts as JSON names them, so that none can be left out of a comparison.
fn facts(record: &Record) -> BTreeMap<String, String> {
    let Ok(Value::Object(fields)) = serde_json::to_value(record) else {
        return BTreeMap::new();
    };
    let facts = fields.into_iter().map(|(name, value)| {
        let text = match value {
            Value::String(digits) if name == "sha256" => format!("{digits:.12}"),
            Value::String(text) => Escaped(text.as_bytes()).to_string(),
            value => value.to_string(),
        };
        (name, text)
    });
    facts.collect()
}

impl fmt::Display for Difference<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let or_none = |text: Option<&String>| text.cloned().unwrap_or_else(|| "none".into());
        match self {
            Self::Setting { name, old, new } => {
                write!(
                    out,
                    "{name}: {} -> {}",
                    or_none(old.as_ref()),
                    or_none(new.as_ref())
                )
            }
            Self::Added(record) | Self::Removed(record) => {
                let sign = if matches!(self, Self::Added(_)) {
                    '+'
                } else {
                    '-'
                };
                let (digest, id) = (
                    record.sha256.to_string(),
                    Escaped(record.origin.id.as_bytes()),
                );
                write!(out, "{sign} {}  {digest:.12}  {id}", record.path)?;
                if record.any_location {
                    write!(out, "  from any location")?;
                }
                if record
                    .privileges
                    .is_some_and(|held| held != Default::default())
                {
                    write!(out, "  with privileges")?;
                }
                write!(out, "{}", record.scope().as_options())
            }
            Self::Changed { new, old } => {
                write!(out, "~ {}", new.path)?;
                let (before, after) = (facts(old), facts(new));
                for name in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
                    let (before, after) = (before.get(name), after.get(name));
                    if before != after || name == "sha256" && old.sha256 != new.sha256 {
                        write!(out, "  {name}: {} -> {}", or_none(before), or_none(after))?;
                    }
                }
                Ok(())
            }
            Self::Image {
                id,
                name,
                added,
                removed,
            } => {
                let sign = match (added, removed) {
                    (_, 0) => '+',
                    (0, _) => '-',
                    _ => '~',
                };
                let files = counted(*added.max(removed), "file");
                write!(
                    out,
                    "{sign} image {}  {files}  {}",
                    Escaped(name.as_bytes()),
                    Escaped(id.as_bytes())
                )
            }
            Self::Profiles { line, added } => {
                write!(
                    out,
                    "{} profiles: {}",
                    if *added { '+' } else { '-' },
                    Escaped(line.as_bytes())
                )
            }
            Self::Banned { sha256 } => write!(out, "+ ban {sha256}"),
            Self::Unbanned { sha256 } => write!(out, "- ban {sha256}"),
        }
    }
}
