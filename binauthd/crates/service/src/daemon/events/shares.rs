//! Each user's share of the queue, the log and the journal, so that no flood from one keeps
//! another's refusals out.

use std::collections::HashMap;

use binauth_host::subordinate::SubordinateIds;
use binauth_policy::text::counted;

use crate::daemon::rate_limit::RateLimit;

/// What one user may have waiting, a quarter of the queue.
const MAX_QUEUED: usize = 4096;
/// Past this many users, those who come later have one share between them.
const MAX_USERS: usize = 16_384;
const OTHER_USERS: u32 = u32::MAX;

pub(super) struct Share {
    queued: usize,
    pub(super) log: RateLimit,
    pub(super) journal: RateLimit,
    /// Refusals, since the last notice, that reached the log and not the journal.
    pub(super) unlogged: u64,
    /// Those that reached neither.
    pub(super) dropped: u64,
}

impl Share {
    /// Says whether there was room.
    pub(super) fn enqueue(&mut self) -> bool {
        let has_room = self.queued < MAX_QUEUED;
        self.queued += usize::from(has_room);
        has_room
    }

    pub(super) fn dequeue(&mut self) {
        self.queued = self.queued.saturating_sub(1);
    }
}

pub(super) struct Shares {
    subordinate: SubordinateIds,
    shares: HashMap<u32, Share>,
}

impl Shares {
    pub(super) fn new(subordinate: SubordinateIds) -> Self {
        Self {
            subordinate,
            shares: HashMap::new(),
        }
    }

    pub(super) fn of(&mut self, uid: u32) -> &mut Share {
        let mut key = self.subordinate.fold(uid);
        if key != 0 && self.shares.len() >= MAX_USERS && !self.shares.contains_key(&key) {
            key = OTHER_USERS;
        }
        self.shares.entry(key).or_insert_with(|| Share {
            queued: 0,
            log: RateLimit::new(2000, 10),
            journal: RateLimit::new(50, 2),
            unlogged: 0,
            dropped: 0,
        })
    }

    /// A line for each user who has had refusals left out of the journal since the last call.
    pub(super) fn take_notices(&mut self) -> Vec<String> {
        let notice = |(uid, share): (&u32, &mut Share)| {
            let (kept, dropped) = (
                std::mem::take(&mut share.unlogged),
                std::mem::take(&mut share.dropped),
            );
            let events = counted((kept + dropped) as usize, "more event");
            let user = if *uid == OTHER_USERS {
                "other users".into()
            } else {
                format!("uid {uid}")
            };
            (kept + dropped > 0).then(|| {
                format!("{events} of {user} not logged; `binauth events` shows {kept} of them")
            })
        };
        self.shares.iter_mut().filter_map(notice).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    #[test]
    fn a_flood_from_any_number_of_subordinate_ids_leaves_others_their_share() {
        let mut shares = Shares::new(SubordinateIds::parse(
            "# containers\r\nbuilder:100000:65536\r\n",
        ));
        let mut logged =
            |uids: Range<u32>| uids.filter(|&uid| shares.of(uid).journal.allows(1)).count();
        assert!(logged(100_000..165_536) < 100);
        assert_eq!((logged(0..1), logged(1000..1010)), (1, 10));
    }

    #[test]
    fn a_notice_counts_what_was_left_out_once() {
        let mut shares = Shares::new(SubordinateIds::parse(""));
        let share = shares.of(1000);
        (share.unlogged, share.dropped) = (3, 4);
        assert_eq!(
            shares.take_notices(),
            ["7 more events of uid 1000 not logged; `binauth events` shows 3 of them"]
        );
        assert_eq!(shares.take_notices(), [""; 0]);
    }
}
