//! The oldest version of each software that may still be enrolled by signature.

use std::{cmp::Ordering, collections::BTreeMap};

use binauth_policy::software::{Manager, Purl};
use serde::{Deserialize, Serialize};

/// From the ID without version or qualifiers, to the version.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Floors(pub BTreeMap<String, String>);

/// What all versions of `id` have in common.
pub fn software(id: &Purl) -> String {
    Purl::new(&id.kind, &id.vendor, &id.name, "").to_string()
}

impl Floors {
    /// The floor, if `id` is below it. An ID without a version is below every floor.
    pub fn above(&self, id: &Purl) -> Option<&str> {
        let floor = self.0.get(&software(id))?;
        (id.version.is_empty() || compare(&id.kind, &id.version, floor).is_lt()).then_some(floor)
    }

    pub fn raise(&mut self, id: &Purl) {
        if self.above(id).is_none() {
            self.set(id);
        }
    }

    pub fn set(&mut self, id: &Purl) {
        if !id.version.is_empty() {
            self.0.insert(software(id), id.version.clone());
        }
    }
}

fn compare(kind: &str, a: &str, b: &str) -> Ordering {
    match kind {
        "deb" => Manager::Dpkg.compare(a, b),
        "rpm" => Manager::Rpm.compare(a, b),
        _ => Manager::Dpkg.compare(&as_dpkg(a), &as_dpkg(b)),
    }
}

/// Vendors write `v1.2-rc1` for what dpkg would call `1.2~rc1`.
fn as_dpkg(version: &str) -> String {
    let version = version.strip_prefix(['v', 'V']).unwrap_or(version);
    match version.split_once('-') {
        Some((release, early)) if early.starts_with(char::is_alphabetic) => {
            format!("{release}~{}", early.replace('-', "."))
        }
        _ => version.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_version_shuts_out_those_before_it() {
        let ascending = [
            "",
            "0.9",
            "1.2-beta.2",
            "1.2-rc1",
            "1.2",
            "1.2-1",
            "v1.9",
            "1.10",
        ];
        let ids = ascending.map(|version| Purl::new("generic", "acme", "agent", version));
        let mut floors = Floors::default();
        for (newest, id) in ids.iter().enumerate() {
            floors.raise(id);
            floors.raise(&ids[0]);
            for (index, id) in ids.iter().enumerate() {
                assert_eq!(
                    floors.above(id).is_some(),
                    index < newest,
                    "{id} after {newest}"
                );
            }
        }
        assert_eq!(
            floors.above(&Purl::new("generic", "other", "agent", "1")),
            None
        );
    }
}
