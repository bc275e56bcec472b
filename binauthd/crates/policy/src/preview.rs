//! A policy as it would be after a change, without making the change or a copy.

use std::collections::BTreeSet;

use crate::{Delta, Digest, Item, ModeSetting, Policy, RawPath, Record};

static NO_CHANGE: Delta = Delta {
    added: BTreeSet::new(),
    removed: BTreeSet::new(),
};

/// Its iterators give what the policy keeps, and then what the change adds.
#[derive(Clone, Copy)]
pub struct Preview<'a> {
    pub before: &'a Policy,
    pub delta: &'a Delta,
}

impl Policy {
    /// `delta` must have been planned against this policy.
    pub fn preview<'a>(&'a self, delta: &'a Delta) -> Preview<'a> {
        Preview {
            before: self,
            delta,
        }
    }
}

impl<'a> From<&'a Policy> for Preview<'a> {
    fn from(policy: &'a Policy) -> Self {
        policy.preview(&NO_CHANGE)
    }
}

impl<'a> Preview<'a> {
    /// The items from `first` on, for as long as they are wanted.
    fn run<F: Fn(&Item) -> bool + Copy>(
        self,
        first: Item,
        is_wanted: F,
    ) -> impl Iterator<Item = &'a Item> + use<'a, F> {
        let of = |items: &'a BTreeSet<Item>| {
            items
                .range(&first..)
                .take_while(move |item| is_wanted(item))
        };
        of(&self.before.items)
            .filter(move |item| !self.delta.removed.contains(item))
            .chain(of(&self.delta.added))
    }

    pub fn items(self) -> impl Iterator<Item = &'a Item> {
        self.run(Item::before_path(b""), |_| true)
    }

    pub fn records(self) -> impl Iterator<Item = &'a Record> {
        self.run(Item::before_path(b""), |item| item.record().is_some())
            .filter_map(Item::record)
    }

    /// Of the host and of images.
    pub fn record_count(self) -> usize {
        let count = |items: &BTreeSet<Item>| items.iter().filter_map(Item::any_record).count();
        self.before.record_count() + count(&self.delta.added) - count(&self.delta.removed)
    }

    pub fn records_at(self, path: &RawPath) -> impl Iterator<Item = &'a Record> {
        let is_there = move |item: &Item| item.record().is_some_and(|record| record.path == *path);
        self.run(Item::before_path(path.as_bytes()), is_there)
            .filter_map(Item::record)
    }

    /// The files that images have at `path`.
    pub fn image_files_at(self, path: &RawPath) -> impl Iterator<Item = &'a Record> {
        let is_there =
            move |item: &Item| matches!(item, Item::ImageFile(file) if file.path == *path);
        self.run(Item::before_image_path(path.as_bytes()), is_there)
            .filter_map(Item::any_record)
    }

    pub fn is_banned(self, digest: Digest) -> bool {
        let ban = Item::Ban(digest);
        self.delta.added.contains(&ban)
            || self.before.items.contains(&ban) && !self.delta.removed.contains(&ban)
    }

    /// The content of the compressed modules that are banned, which kmod may load in their place.
    pub fn implied_bans(self) -> BTreeSet<Digest> {
        self.records()
            .filter(|record| record.expanded.is_some() && self.is_banned(record.sha256))
            .filter_map(|record| record.expanded.as_deref().copied())
            .collect()
    }

    pub fn document(self, wanted: &str) -> Option<&'a str> {
        let first = Item::Document {
            name: wanted.into(),
            content: String::new(),
        };
        let is_named = |item: &Item| matches!(item, Item::Document { name, .. } if name == wanted);
        match self.run(first, is_named).next()? {
            Item::Document { content, .. } => Some(content),
            _ => None,
        }
    }

    pub fn mode(self) -> ModeSetting {
        self.delta.new_mode().unwrap_or_else(|| self.before.mode())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use test_support::seeded;

    use super::*;
    use crate::{Edit, testing::record};

    fn edits() -> impl Strategy<Value = Vec<Edit>> {
        let edit = (0..7, "/[ab]", "[xy]").prop_map(|(kind, path, content)| match kind {
            0 => Edit::Add(record(&path, &content)),
            1 => Edit::Replace(record(&path, &content)),
            2 => Edit::AddToImage(record(&path, &content)),
            3 => Edit::RemoveFromImage(record(&path, &content)),
            4 => Edit::Ban(Digest::of(content.as_bytes())),
            5 => Edit::Unban(Digest::of(content.as_bytes())),
            _ => Edit::SetDocument {
                name: path,
                content: Some(content),
            },
        });
        prop::collection::vec(edit, 0..12)
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn a_preview_shows_what_applying_gives(earlier in edits(), later in edits()) {
            let mut before = Policy::default();
            before.apply(&before.plan(earlier).unwrap());
            let delta = before.plan(later).unwrap();
            let mut after = before.clone();
            after.apply(&delta);

            let (preview, path) = (before.preview(&delta), RawPath::from(&b"/b"[..]));
            prop_assert_eq!(&preview.items().cloned().collect::<BTreeSet<_>>(), &after.items);
            prop_assert_eq!(preview.record_count(), after.record_count());
            let at_path: BTreeSet<_> = preview.records_at(&path).collect();
            prop_assert!(at_path.into_iter().eq(after.records_at(&path)));
            let in_images = after.items.iter().filter(|item| matches!(item, Item::ImageFile(file) if file.path == path));
            prop_assert_eq!(preview.image_files_at(&path).count(), in_images.count());
            prop_assert_eq!(preview.is_banned(Digest::of(b"x")), after.is_banned(Digest::of(b"x")));
            let document = after.items.iter().find_map(|item| match item {
                Item::Document { name, content } if name == "/a" => Some(&**content),
                _ => None,
            });
            prop_assert_eq!(preview.document("/a"), document);
        }
    }
}
