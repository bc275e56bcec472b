//! What a trusted signer may sign.

use std::fmt;

use binauth_policy::{RawPath, software::Purl};
use serde::{Deserialize, Serialize};

/// As the name in an ID, stands for all of a vendor's software.
const ANY_NAME: &str = "*";

/// An empty list is no limit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// Files, or directories with all that is below them.
    paths: Vec<RawPath>,
    ids: Vec<String>,
}

impl Limits {
    pub fn new(mut paths: Vec<RawPath>, ids: &[Purl]) -> Self {
        let mut ids: Vec<_> = ids
            .iter()
            .map(|id| id.to_string().replace("%2A", ANY_NAME))
            .collect();
        paths.sort();
        ids.sort();
        Self { paths, ids }
    }

    pub(crate) fn allow(&self, path: &RawPath, id: Option<&str>) -> bool {
        let is_below = |prefix: &RawPath| path.as_path().starts_with(prefix);
        let selects = |limit: &String| id.and_then(|id| selects(limit, id)) == Some(true);
        (self.paths.is_empty() || self.paths.iter().any(is_below))
            && (self.ids.is_empty() || self.ids.iter().any(selects))
    }
}

fn selects(limit: &str, id: &str) -> Option<bool> {
    let (mut limit, software) = (limit.parse::<Purl>().ok()?, id.parse::<Purl>().ok()?);
    if limit.name == ANY_NAME {
        limit.name = software.name;
    }
    Some(limit.vendor == software.vendor && limit.selects(id))
}

impl fmt::Display for Limits {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let or = |items: Vec<String>, otherwise: &str| {
            if items.is_empty() {
                otherwise.to_owned()
            } else {
                items.join(", ")
            }
        };
        let paths = self.paths.iter().map(|path| format!("under {path}"));
        let (ids, paths) = (
            or(self.ids.clone(), "any software"),
            or(paths.collect(), "anywhere"),
        );
        write!(out, "{ids}, {paths}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> RawPath {
        text.as_bytes().into()
    }

    #[test]
    fn a_prefix_ends_at_a_slash() {
        let limits = Limits::new(vec![path("/opt/a")], &[]);
        assert!(limits.allow(&path("/opt/a"), None));
        assert!(limits.allow(&path("/opt/a/bin/tool"), None));
        assert!(!limits.allow(&path("/opt/ab/tool"), None));
    }

    #[test]
    fn an_id_limit_names_one_product_or_one_vendor() {
        let allows = |limit: &str, id| {
            Limits::new(Vec::new(), &[limit.parse().unwrap()]).allow(&path("/a"), id)
        };
        let agent = Some("pkg:generic/acme/agent@1");
        assert!(allows("pkg:generic/acme/agent", agent));
        assert!(allows("pkg:generic/acme/*", agent));
        for limit in [
            "pkg:generic/acme/age",
            "pkg:generic/other/*",
            "pkg:generic/agent",
            "pkg:deb/acme/*",
        ] {
            assert!(!allows(limit, agent), "{limit}");
        }
        assert!(!allows("pkg:generic/acme/*", None));
    }
}
