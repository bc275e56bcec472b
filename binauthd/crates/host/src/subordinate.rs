//! The user IDs that a user's rootless containers run under.

use std::{fs, ops::Range};

pub struct SubordinateIds(Vec<Range<u32>>);

impl SubordinateIds {
    pub fn of_host() -> Self {
        Self::parse(&fs::read_to_string("/etc/subuid").unwrap_or_default())
    }

    pub fn parse(subuid: &str) -> Self {
        let range = |line: &str| {
            let mut numbers = line
                .split(':')
                .skip(1)
                .map(|text| text.trim().parse::<u32>().ok());
            let start = numbers.next()??;
            Some(start..start.saturating_add(numbers.next()??))
        };
        Self(subuid.lines().filter_map(range).collect())
    }

    /// The ID that stands for this one's whole range, so that a limit per user holds for it.
    pub fn fold(&self, uid: u32) -> u32 {
        let range = self.0.iter().find(|range| range.contains(&uid));
        range.map_or(uid, |range| range.start)
    }
}
