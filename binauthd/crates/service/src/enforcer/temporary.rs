//! The temporary records, as far as it takes to drop each when it ends. The hooks keep their
//! deadlines by themselves.

use binauth_policy::{Item, Preview};
use jiff::Timestamp;

use super::Now;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Temporary {
    pub(crate) count: usize,
    /// The earliest deadline, also on the boot clock, which the hooks go by.
    pub(crate) next: Option<(Timestamp, u64)>,
}

impl Temporary {
    pub(super) fn of(policy: Preview<'_>, earlier: &Self, now: Now) -> Self {
        let records = policy.items().filter_map(Item::any_record);
        let deadlines: Vec<_> = records.filter_map(|record| record.scope().until).collect();
        let next = deadlines.iter().min().map(|&time| match earlier.next {
            Some(known) if known.0 == time => known,
            _ => (time, now.boot_time_of(time)),
        });
        Self {
            count: deadlines.len(),
            next,
        }
    }

    /// If any has ended by either clock, the time up to which all have.
    pub(crate) fn ended_by(&self, now: Now) -> Option<Timestamp> {
        let (wall, boot) = self.next?;
        (wall <= now.wall || boot <= now.boot).then(|| wall.max(now.wall))
    }
}
