//! Records share map entries, so an entry holds until the last deadline among its records.

use std::{collections::HashMap, hash::Hash};

use binauth_common::rules::Lifetime;
use binauth_host::clock::boot_time;
use jiff::Timestamp;

/// For each entry that temporary records rely on, their deadlines on the wall clock and in seconds
/// since boot. The second is fixed as the record is added, so setting the clock does not move it.
pub(crate) struct Deadlines<K>(HashMap<K, Vec<(Timestamp, u32)>>);

impl<K: Eq + Hash> Deadlines<K> {
    pub(crate) fn new() -> Self {
        Self(HashMap::new())
    }

    pub(crate) fn add(&mut self, key: K, until: Option<Timestamp>) {
        let Some(until) = until else { return };
        let since_boot =
            until.duration_since(Timestamp::now()).as_nanos() + i128::from(boot_time());
        let seconds = (since_boot / 1_000_000_000).clamp(0, (Lifetime::NO_DEADLINE - 1).into());
        self.0.entry(key).or_default().push((until, seconds as u32));
    }

    pub(crate) fn remove(&mut self, key: &K, until: Option<Timestamp>) {
        let Some(all) = self.0.get_mut(key) else {
            return;
        };
        if let Some(index) = all.iter().position(|&(own, _)| Some(own) == until) {
            all.swap_remove(index);
        }
        if all.is_empty() {
            self.0.remove(key);
        }
    }

    /// Gives the entry's lifetime the deadline that its records call for.
    pub(crate) fn limit(&self, key: &K, lifetime: Lifetime) -> Lifetime {
        let temporary = self.0.get(key).map_or(&[][..], Vec::as_slice);
        let deadline = if lifetime.records as usize > temporary.len() {
            Lifetime::NO_DEADLINE
        } else {
            let last = temporary.iter().map(|&(_, seconds)| seconds).max();
            last.unwrap_or(lifetime.deadline)
        };
        Lifetime {
            deadline,
            ..lifetime
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    #[test]
    fn an_entry_holds_for_as_long_as_any_of_its_records() {
        let (now, boot) = (Timestamp::now(), boot_time());
        let [one, three] = [1, 3].map(|hours| Some(now + SignedDuration::from_hours(hours)));
        let (mut deadlines, mut lifetime) = (Deadlines::new(), Lifetime::since(0).released(1));
        for (is_added, until, holds) in [
            (true, one, [true, false, false]),
            (true, three, [true, true, false]),
            (true, None, [true, true, true]),
            (false, three, [true, true, true]),
            (false, None, [true, false, false]),
            // In the generation that is ending, the last record keeps its deadline.
            (false, one, [true, false, false]),
        ] {
            if is_added {
                deadlines.add((), until);
                lifetime = lifetime.shared();
            } else {
                deadlines.remove(&(), until);
                lifetime = lifetime.released(1);
            }
            lifetime = deadlines.limit(&(), lifetime);
            let after = |hours: u64| lifetime.covers(0, || boot + hours * 3_600_000_000_000);
            assert_eq!([0, 2, 4].map(after), holds, "{is_added} {until:?}");
        }
    }
}
