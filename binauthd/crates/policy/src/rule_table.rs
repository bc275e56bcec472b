//! The kernel's policy maps, for a few records and one caller.

use std::collections::{HashMap, HashSet};

use binauth_common::{
    Words,
    decision::{self, Rules, Standing, Subject},
    location::Location,
    rules::{Audience, Grant, Place, Rule},
};

use crate::{Compiled, Privileges};

#[derive(Default)]
pub(crate) struct RuleTable<'a> {
    places: HashMap<Location, Place>,
    rules: HashSet<Rule>,
    groups: &'a [u32],
    /// The answer for the one content that is judged.
    pub(crate) is_shipped: bool,
}

impl<'a> RuleTable<'a> {
    pub(crate) fn new(entries: impl Iterator<Item = Compiled>, groups: &'a [u32]) -> Self {
        let mut table = Self {
            groups,
            ..Self::default()
        };
        for Compiled { places, rules, .. } in entries {
            for (location, place) in places {
                table
                    .places
                    .entry(location)
                    .and_modify(|old| *old = old.merged(place))
                    .or_insert(place);
            }
            table.rules.extend(rules);
        }
        table
    }
}

impl Rules for RuleTable<'_> {
    fn place(&self, location: Location) -> Option<Place> {
        self.places.get(&location).copied()
    }

    fn has(&self, location: Location, &digest: &Words, grant: Grant) -> bool {
        self.rules.contains(&Rule {
            location,
            digest,
            grant,
        })
    }

    fn has_capabilities(&self, location: Location, digest: &Words, capabilities: u64) -> bool {
        let privileges = Privileges {
            capabilities,
            ..Privileges::default()
        };
        privileges
            .grants()
            .all(|grant| self.has(location, digest, grant))
    }

    fn has_a_group(&self, location: Location, digest: &Words, profile: u8) -> bool {
        let mut grants = self
            .groups
            .iter()
            .map(|&gid| Grant::audience(profile, Audience::Group(gid)));
        grants.any(|grant| self.has(location, digest, grant))
    }

    fn have_shipped(&self, images: Location, _: &Words) -> bool {
        self.is_shipped && images != Location::NOWHERE
    }

    fn standing(&self, location: Location, digest: &Words, file: &Subject) -> Standing {
        decision::standing(self, location, digest, file)
    }
}
