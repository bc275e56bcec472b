//! Goes through the policy as it was at one moment, without a copy of it and without holding up
//! changes. Each change is noted meanwhile, and left out again.

use std::{
    collections::{BTreeSet, btree_set},
    ops::Bound::{Excluded, Included, Unbounded},
    sync::{Arc, Mutex},
};

use binauth_host::sync::lock;
use binauth_policy::{Delta, Item};

use super::published::Published;

const PAGE: usize = 1024;

pub(crate) struct Listing {
    published: Arc<Published>,
    /// All the changes since the beginning, as one.
    since: Arc<Mutex<Delta>>,
    page: btree_set::IntoIter<Item>,
    /// The last item of the policy that has been looked at.
    last: Option<Item>,
    is_last_page: bool,
}

impl Listing {
    pub(super) fn new(published: Arc<Published>) -> Self {
        Self {
            since: published.collect_changes(),
            published,
            page: btree_set::IntoIter::default(),
            last: None,
            is_last_page: false,
        }
    }

    fn turn_page(&mut self) {
        let policy = self.published.policy();
        let since = lock(&self.since);
        let from = self.last.as_ref().map_or(Unbounded, Excluded);
        let present: Vec<_> = policy.items.range((from, Unbounded)).take(PAGE).collect();
        let last = present.get(PAGE - 1).copied();
        let gone = since
            .removed
            .range((from, last.map_or(Unbounded, Included)));
        let kept = present
            .into_iter()
            .filter(|item| !since.added.contains(item));
        self.page = BTreeSet::from_iter(kept.chain(gone).cloned()).into_iter();
        (self.last, self.is_last_page) = (last.cloned(), last.is_none());
    }
}

impl Iterator for Listing {
    type Item = Item;

    fn next(&mut self) -> Option<Item> {
        while self.page.len() == 0 && !self.is_last_page {
            self.turn_page();
        }
        self.page.next()
    }
}

#[cfg(test)]
mod tests {
    use binauth_policy::{Edit, Policy, testing::record};
    use proptest::{collection::vec, prelude::*};
    use test_support::seeded;

    use super::*;
    use crate::enforcer::tests::TestHost;

    proptest! {
        #![proptest_config(seeded(12))]

        #[test]
        fn changes_do_not_show_in_a_listing_that_has_begun(
            steps in vec((0..PAGE, 0..4 * PAGE, 0..2 * PAGE, any::<bool>()), 1..6),
        ) {
            let file = |number: usize| record(&format!("/{number:05}"), "");
            let items = (0..3 * PAGE).map(|number| Item::Record(file(2 * number)));
            let before = Policy { serial: 1, items: items.collect() };
            let state = TestHost::new().state();
            let published = Arc::new(Published::new(state.clone(), before.clone()));
            let (mut listing, mut listed) = (Listing::new(published.clone()), Vec::new());
            for (read, first, count, is_added) in steps {
                listed.extend(listing.by_ref().take(read));
                let edit = if is_added { Edit::Add } else { Edit::Remove };
                let delta = published.policy().plan((first..first + count).map(file).map(edit));
                published.update(state.clone(), &delta.unwrap(), 2);
            }
            listed.extend(listing);
            prop_assert!(listed.iter().eq(&before.items));
            prop_assert!(Listing::new(published.clone()).eq(published.policy().items.clone()));
        }
    }
}
