//! Paths that the administrator has revoked. No upgrade and no watched directory enrols a file at
//! or below one. Enrolling that very path lifts its revocation.

use std::{collections::BTreeSet, path::Path};

use crate::{Digest, Edit, Item, Policy, RawPath};

/// Each revocation is a document of its own, so that two commands cannot overwrite each other's.
const PREFIX: &str = "revoked:";

pub(crate) fn document_name(path: &RawPath) -> String {
    format!("{PREFIX}{}", Digest::of(path.as_bytes()))
}

pub fn revoke(path: &RawPath) -> serde_json::Result<Edit> {
    Ok(Edit::SetDocument {
        name: document_name(path),
        content: Some(serde_json::to_string(path)?),
    })
}

pub fn lift(path: &RawPath) -> Edit {
    Edit::SetDocument {
        name: document_name(path),
        content: None,
    }
}

#[derive(Debug, Default)]
pub struct Revocations(BTreeSet<RawPath>);

impl Revocations {
    pub fn of(policy: &Policy) -> Self {
        let paths = policy.non_record_items().filter_map(|item| match item {
            Item::Document { name, content } if name.starts_with(PREFIX) => {
                serde_json::from_str(content).ok()
            }
            _ => None,
        });
        Self(paths.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn paths(&self) -> impl Iterator<Item = &RawPath> {
        self.0.iter()
    }

    pub fn contains(&self, path: &RawPath) -> bool {
        self.0.contains(path)
    }

    /// The revoked path that this one is, or is below.
    pub fn covering(&self, path: &Path) -> Option<&RawPath> {
        path.ancestors().find_map(|path| self.0.get(&path.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::record;

    #[test]
    fn a_revocation_covers_what_is_below_it_until_its_path_is_enrolled() {
        let mut policy = Policy::default();
        let mut covered_after = |edits: Vec<Edit>| {
            policy.apply(&policy.plan(edits).unwrap());
            let revocations = Revocations::of(&policy);
            ["/a", "/a-b", "/d/x", "/d/y"].map(|path| revocations.covering(path.as_ref()).is_some())
        };
        let [file, directory] = ["/a", "/d"].map(|path| RawPath::from(path.as_bytes()));
        let revoked = vec![revoke(&file).unwrap(), revoke(&directory).unwrap()];
        assert_eq!(covered_after(revoked), [true, false, true, true]);
        let enrolled = ["/a", "/d/x"].map(|path| Edit::Replace(record(path, "")));
        assert_eq!(covered_after(enrolled.into()), [false, false, true, true]);
        assert_eq!(covered_after(vec![lift(&directory)]), [false; 4]);
    }
}
