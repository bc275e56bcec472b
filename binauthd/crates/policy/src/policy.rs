//! The whole policy, as one ordered set.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Digest, ModeSetting, RawPath, Record};

/// One authenticated member of the policy.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Item {
    Record(Record),
    /// A file of a container image. It grants nothing on the host.
    ImageFile(Record),
    Ban(Digest),
    Document {
        name: String,
        content: String,
    },
    Mode(ModeSetting),
}

impl Item {
    pub fn record(&self) -> Option<&Record> {
        match self {
            Self::Record(record) => Some(record),
            _ => None,
        }
    }

    /// Of the host or of an image.
    pub fn any_record(&self) -> Option<&Record> {
        match self {
            Self::Record(record) | Self::ImageFile(record) => Some(record),
            _ => None,
        }
    }

    pub fn is_mode(&self) -> bool {
        matches!(self, Self::Mode(_))
    }

    /// Sorts before every record of `path`, and after those of smaller paths.
    pub(crate) fn before_path(path: &[u8]) -> Self {
        Self::Record(first_record(path))
    }

    /// The same among the files of images.
    pub(crate) fn before_image_path(path: &[u8]) -> Self {
        Self::ImageFile(first_record(path))
    }

    /// Sorts after every record, and before everything else.
    pub(crate) const AFTER_RECORDS: Self = Self::Ban(Digest([0; 32]));
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    /// Rises with every change.
    pub serial: u64,
    pub items: BTreeSet<Item>,
}

fn first_record(path: &[u8]) -> Record {
    Record::new(path.into(), Digest([0; 32]), None, Default::default())
}

/// The records of `items` whose path is `path`.
pub(crate) fn records_at<'a>(
    items: &'a BTreeSet<Item>,
    path: &RawPath,
) -> impl Iterator<Item = &'a Record> {
    records_from(items, path.as_bytes()).take_while(move |record| record.path == *path)
}

fn records_from<'a>(
    items: &'a BTreeSet<Item>,
    path: &[u8],
) -> impl Iterator<Item = &'a Record> + use<'a> {
    items
        .range(Item::before_path(path)..)
        .map_while(Item::record)
}

impl Policy {
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.items.iter().map_while(Item::record)
    }

    pub fn record_count(&self) -> usize {
        self.items.len() - self.non_record_items().count()
    }

    pub fn records_at<'a>(&'a self, path: &RawPath) -> impl Iterator<Item = &'a Record> {
        records_at(&self.items, path)
    }

    /// The records at `path` and below it.
    pub fn records_under<'a>(&'a self, path: &RawPath) -> impl Iterator<Item = &'a Record> {
        let bytes = path.as_bytes();
        let prefix = [bytes.strip_suffix(b"/").unwrap_or(bytes), b"/"].concat();
        let below = records_from(&self.items, &prefix)
            .take_while(move |record| record.path.as_bytes().starts_with(&prefix));
        self.records_at(path).chain(below)
    }

    /// Everything but the records, of the host and of images.
    pub fn non_record_items(&self) -> impl Iterator<Item = &Item> {
        self.items.range(Item::AFTER_RECORDS..)
    }

    pub fn is_banned(&self, digest: Digest) -> bool {
        self.items.contains(&Item::Ban(digest))
    }

    pub fn mode(&self) -> ModeSetting {
        match self.items.last() {
            Some(Item::Mode(setting)) => *setting,
            _ => ModeSetting::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::policy;

    #[test]
    fn a_directory_selects_only_what_is_below_it() {
        let policy = policy(&[
            ("/opt/a", "1"),
            ("/opt/a-b", "2"),
            ("/opt/a/x", "3"),
            ("/opt/ab", "4"),
        ]);
        let under = |path: &str| {
            let path = RawPath::from(path.as_bytes());
            policy
                .records_under(&path)
                .map(|record| record.path.to_string())
                .collect::<Vec<_>>()
        };
        assert_eq!(under("/opt/a"), ["/opt/a", "/opt/a/x"]);
        assert_eq!(under("/").len(), 4);
        assert_eq!(policy.record_count(), 4);
    }
}
