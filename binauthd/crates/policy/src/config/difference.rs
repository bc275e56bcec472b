//! Which settings differ between two configurations.

use std::collections::BTreeMap;

use toml::{Table, Value};

use super::Config;

const MAX_NAMED: usize = 100;
const MAX_LINE_CHARACTERS: usize = 500;
/// A URL can hold a password.
const SECRET: &str = "bundle.source";

impl Config {
    /// A line for each key that the files now set otherwise, such as `cache = false`.
    pub fn differences_from(&self, earlier: &Self) -> Vec<String> {
        let (old, new) = (values(&earlier.text), values(&self.text));
        let changed = new
            .iter()
            .filter(|(key, value)| old.get(*key) != Some(value));
        let changed = changed.map(|(key, value)| match &**key {
            SECRET => format!("{key} changed"),
            _ => format!("{key} = {value}"),
        });
        let unset = old.keys().filter(|key| !new.contains_key(*key));
        let mut lines = changed.chain(unset.map(|key| format!("{key} unset")));
        let named = lines.by_ref().take(MAX_NAMED);
        let mut named: Vec<String> = named
            .map(|line| line.chars().take(MAX_LINE_CHARACTERS).collect())
            .collect();
        let rest = lines.count();
        named.extend((rest > 0).then(|| format!("and {rest} more")));
        named
    }
}

/// By dotted key.
fn values(text: &str) -> BTreeMap<String, Value> {
    let mut pending: Vec<_> = text.parse::<Table>().into_iter().flatten().collect();
    let mut values = BTreeMap::new();
    while let Some((key, value)) = pending.pop() {
        match value {
            Value::Table(table) if !table.is_empty() => {
                pending.extend(
                    table
                        .into_iter()
                        .map(|(name, value)| (format!("{key}.{name}"), value)),
                );
            }
            value => drop(values.insert(key, value)),
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_what_was_set_changed_and_unset_but_no_password() {
        let [old, new] = [
            "cache = false\nmetrics.listen = 'off'\nprofile.web.log = 'refusals'",
            "metrics.listen = 'off'\nprofile.web.log = 'runs'\nbundle.source = 'https://a:secret@example.org'",
        ]
        .map(|text| Config::from_text(text).unwrap());
        assert_eq!(
            new.differences_from(&old),
            [
                "bundle.source changed",
                "profile.web.log = \"runs\"",
                "cache unset"
            ]
        );
    }
}
