//! From requested edits to the exact difference that they make.

use std::collections::BTreeSet;

use crate::{
    Edit, InvalidRecord, Item, ModeSetting, Policy, RawPath, Record, Scope, State,
    policy::records_at,
    revocation::{self, Revocations},
};

/// The difference between two policies.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Delta {
    pub added: BTreeSet<Item>,
    pub removed: BTreeSet<Item>,
}

impl Delta {
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }

    /// Whether something that ran before might not run afterwards.
    pub fn can_refuse_more(&self) -> bool {
        self.removed.iter().any(|item| item.any_record().is_some())
            || self.added.iter().any(|item| matches!(item, Item::Ban(_)))
    }

    /// Whether this changes more than the mode. Only such changes can be undone.
    pub fn changes_content(&self) -> bool {
        !self.added.iter().chain(&self.removed).all(Item::is_mode)
    }

    pub fn new_mode(&self) -> Option<ModeSetting> {
        match self.added.last()? {
            Item::Mode(setting) => Some(*setting),
            _ => None,
        }
    }

    /// Joins a change that touches none of this one's items.
    pub fn append(&mut self, other: Self) {
        self.added.extend(other.added);
        self.removed.extend(other.removed);
    }

    /// Joins the change that came next, which may take some of this one back.
    pub fn follow_with(&mut self, next: &Self) {
        for item in &next.removed {
            if !self.added.remove(item) {
                self.removed.insert(item.clone());
            }
        }
        for item in &next.added {
            if !self.removed.remove(item) {
                self.added.insert(item.clone());
            }
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&Item) -> bool) {
        self.added.retain(&keep);
        self.removed.retain(&keep);
    }

    fn add(&mut self, policy: &Policy, item: Item) {
        if !self.removed.remove(&item) && !policy.items.contains(&item) {
            self.added.insert(item);
        }
    }

    fn remove(&mut self, policy: &Policy, item: Item) {
        if !self.added.remove(&item) && policy.items.contains(&item) {
            self.removed.insert(item);
        }
    }
}

fn documents_named<'a>(items: &'a BTreeSet<Item>, name: &'a str) -> impl Iterator<Item = &'a Item> {
    let first = Item::Document {
        name: name.into(),
        content: String::new(),
    };
    items
        .range(first..)
        .take_while(move |item| matches!(item, Item::Document { name: other, .. } if other == name))
}

impl Policy {
    pub fn plan(&self, edits: impl IntoIterator<Item = Edit>) -> Result<Delta, InvalidRecord> {
        let mut delta = Delta::default();
        let revocations = Revocations::of(self);
        for edit in edits {
            if let Edit::Add(record) | Edit::Replace(record) = &edit
                && revocations.contains(&record.path)
                && !record.is_temporary()
            {
                for item in documents_named(&self.items, &revocation::document_name(&record.path)) {
                    delta.remove(self, item.clone());
                }
            }
            let (obsolete, new): (Vec<Item>, _) = match edit {
                Edit::Add(record) => (vec![], Some(Item::Record(self.with_scope(record)))),
                Edit::AddToImage(mut record) => {
                    record.scope.take_if(|scope| **scope == *Scope::OPEN);
                    record.validate()?;
                    (vec![], Some(Item::ImageFile(record)))
                }
                Edit::RemoveFromImage(record) => (vec![Item::ImageFile(record)], None),
                Edit::Replace(record) => {
                    let record = self.with_scope(record);
                    let others = self
                        .records_at(&record.path)
                        .chain(records_at(&delta.added, &record.path))
                        // Records without a path do not replace each other.
                        .filter(|other| !other.path.is_empty())
                        .filter(|other| {
                            !record.is_temporary()
                                || other.is_temporary()
                                    && other.scope().users == record.scope().users
                        });
                    (
                        others.cloned().map(Item::Record).collect(),
                        Some(Item::Record(record)),
                    )
                }
                Edit::Remove(record) => (vec![Item::Record(record)], None),
                Edit::Ban(digest) => (vec![], Some(Item::Ban(digest))),
                Edit::Unban(digest) => (vec![Item::Ban(digest)], None),
                Edit::SetDocument { name, content } => {
                    let earlier = documents_named(&self.items, &name)
                        .chain(documents_named(&delta.added, &name));
                    (
                        earlier.cloned().collect(),
                        content.map(|content| Item::Document { name, content }),
                    )
                }
            };
            for item in obsolete {
                delta.remove(self, item);
            }
            if let Some(item) = new {
                item.record().map_or(Ok(()), |record| record.validate())?;
                delta.add(self, item);
            }
        }
        delta.removed.extend(self.orphans(&delta));
        Ok(delta)
    }

    /// Settles a new record's scope. An absent one is inherited from the lasting records of its path,
    /// or of its archive's; an empty one means no limits.
    fn with_scope(&self, mut record: Record) -> Record {
        if record.scope.is_none() && !record.path.is_empty() {
            let scope_at = |path: &RawPath| {
                self.records_at(path)
                    .filter(|old| old.state != State::Retired && !old.is_temporary())
                    .find_map(|old| old.scope.clone())
            };
            record.scope = if record.is_member() {
                let mut paths = record.path.as_path().ancestors();
                let scope = paths.find_map(|path| scope_at(&path.into()));
                scope.as_deref().map(Scope::for_members)
            } else {
                scope_at(&record.path)
            };
        }
        record.scope.take_if(|scope| **scope == *Scope::OPEN);
        record
    }

    pub fn plan_mode(&self, setting: ModeSetting) -> Delta {
        let mut delta = Delta::default();
        if setting != self.mode() {
            delta.remove(self, Item::Mode(self.mode()));
            delta.add(self, Item::Mode(setting));
        }
        delta
    }

    /// The change to exactly `items`. A mode among them takes effect without its deadline.
    pub fn plan_restore(&self, items: BTreeSet<Item>) -> Result<Delta, InvalidRecord> {
        let wanted = Self { serial: 0, items };
        wanted.records().try_for_each(|record| record.validate())?;
        let mut delta = self.plan_mode(ModeSetting::lasting(wanted.mode().final_mode()));
        let is_content = |item: &&Item| !item.is_mode();
        delta.added.extend(
            wanted
                .items
                .difference(&self.items)
                .filter(is_content)
                .cloned(),
        );
        delta.removed.extend(
            self.items
                .difference(&wanted.items)
                .filter(is_content)
                .cloned(),
        );
        Ok(delta)
    }

    /// The change that takes back what is left of an earlier one, but for its mode.
    pub fn plan_undo(&self, earlier: Delta) -> Delta {
        let mut delta = Delta {
            added: earlier.removed,
            removed: earlier.added,
        };
        delta
            .added
            .retain(|item| !item.is_mode() && !self.items.contains(item));
        delta
            .removed
            .retain(|item| !item.is_mode() && self.items.contains(item));
        delta
    }

    pub fn apply(&mut self, delta: &Delta) {
        self.serial += 1;
        for item in &delta.removed {
            self.items.remove(item);
        }
        if self.is_large(delta) {
            // Collected afresh, since cloning the set would leave the paths scattered among nodes
            // that are about to be freed.
            self.items
                .append(&mut delta.added.iter().cloned().collect());
        } else {
            self.items.extend(delta.added.iter().cloned());
        }
    }

    /// The same without copying a large change.
    pub fn absorb(&mut self, mut delta: Delta) {
        if !self.is_large(&delta) {
            return self.apply(&delta);
        }
        let mut added = std::mem::take(&mut delta.added);
        self.apply(&delta);
        self.items.append(&mut added);
    }

    /// Merging leaves the tree's nodes full, where inserting in order leaves them half empty.
    fn is_large(&self, delta: &Delta) -> bool {
        delta.added.len() > self.items.len() / 8
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use test_support::seeded;

    use super::*;
    use crate::{
        Digest,
        testing::{policy, record},
    };

    fn edit() -> impl Strategy<Value = Edit> {
        (0..6, "/[ab]", "[xy]").prop_map(|(kind, path, content)| match kind {
            0 => Edit::Add(record(&path, &content)),
            1 => Edit::Replace(record(&path, &content)),
            2 => Edit::Remove(record(&path, &content)),
            3 => Edit::Ban(Digest::of(content.as_bytes())),
            4 => Edit::Unban(Digest::of(content.as_bytes())),
            _ => Edit::SetDocument {
                name: path,
                content: Some(content).filter(|text| text == "x"),
            },
        })
    }

    #[test]
    fn replacing_leaves_one_record_and_repeating_changes_nothing() {
        let mut policy = policy(&[("/a", "old"), ("/a", "older"), ("/b", "other")]);
        let edits = [Edit::Replace(record("/a", "new"))];
        policy.apply(&policy.plan(edits.clone()).unwrap());
        assert!(
            policy
                .records()
                .eq(&[record("/a", "new"), record("/b", "other")])
        );
        assert!(policy.plan(edits).unwrap().is_empty());
    }

    #[test]
    fn a_limit_outlasts_an_upgrade_until_it_is_lifted() {
        let scoped = |content, scope: Scope| Record {
            scope: Some(scope.into()),
            ..record("/a", content)
        };
        let limit = Scope {
            users: [7].into(),
            ..Scope::default()
        };
        let mut policy = Policy::default();
        for (record, is_limited) in [
            (scoped("1", limit), true),
            (record("/a", "2"), true),
            (scoped("3", Scope::default()), false),
        ] {
            policy.apply(&policy.plan([Edit::Replace(record)]).unwrap());
            assert!(
                policy
                    .records()
                    .map(|record| record.scope.is_some())
                    .eq([is_limited])
            );
        }
    }

    #[test]
    fn an_exception_takes_nothing_away_and_passes_nothing_on() {
        let exception = |content, uid| {
            let scope = Scope {
                users: [uid].into(),
                until: Some(jiff::Timestamp::MAX),
                ..Scope::default()
            };
            Record {
                scope: Some(scope.into()),
                ..record("/a", content)
            }
        };
        let mut policy = policy(&[("/a", "lasting")]);
        let revoked = revocation::revoke(&b"/a"[..].into()).unwrap();
        policy.apply(&policy.plan([revoked]).unwrap());
        for record in [
            exception("old", 7),
            exception("other", 8),
            exception("new", 7),
        ] {
            policy.apply(&policy.plan([Edit::Replace(record)]).unwrap());
        }
        let expected = [
            record("/a", "lasting"),
            exception("other", 8),
            exception("new", 7),
        ];
        assert!(policy.records().eq(&BTreeSet::from(expected)));
        assert!(!Revocations::of(&policy).is_empty());

        policy.apply(
            &policy
                .plan([Edit::Replace(record("/a", "upgraded"))])
                .unwrap(),
        );
        assert!(policy.records().eq(&[record("/a", "upgraded")]));
    }

    #[test]
    fn a_relative_path_spoils_the_whole_change() {
        let edits = [Edit::Add(record("/a", "x")), Edit::Add(record("a", "x"))];
        assert!(matches!(
            Policy::default().plan(edits),
            Err(InvalidRecord::Path(_))
        ));
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn a_batch_equals_its_steps_and_can_be_undone(edits in prop::collection::vec(edit(), 0..12)) {
            let before = policy(&[("/a", "x")]);
            let mut stepwise = before.clone();
            for edit in &edits {
                stepwise.apply(&stepwise.plan([edit.clone()]).unwrap());
            }
            let delta = before.plan(edits).unwrap();
            prop_assert_eq!(&before.plan_restore(stepwise.items.clone()).unwrap(), &delta);

            let mut batched = before.clone();
            batched.apply(&delta);
            prop_assert_eq!(&batched.items, &stepwise.items);
            let mut absorbing = before.clone();
            absorbing.absorb(delta.clone());
            prop_assert_eq!(&absorbing, &batched);
            batched.apply(&batched.plan_undo(delta));
            prop_assert_eq!(batched.items, before.items);
        }
    }
}
