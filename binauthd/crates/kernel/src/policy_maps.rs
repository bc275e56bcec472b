//! Keeps the kernel's copy of the policy.

use std::collections::HashMap as Table;

use aya::maps::{HashMap, Map, MapData};
use binauth_common::{
    filesystem::{Backing, Image},
    location::Location,
    rules::{Filesystem, Lifetime, Place, Rule},
    state::word,
};
use binauth_policy::{Compiled, Device};
use jiff::Timestamp;

use crate::{
    KernelError,
    batching::BatchingMap,
    deadlines::Deadlines,
    loader::Object,
    sys::{Plain, SharedWords},
};

const BPF_ANY: u64 = 0;

type Hash<K, V> = HashMap<MapData, Plain<K>, Plain<V>>;

pub(crate) struct PolicyMaps {
    places: BatchingMap<Location, Place>,
    rules: BatchingMap<Rule, Lifetime>,
    place_deadlines: Deadlines<Location>,
    rule_deadlines: Deadlines<Rule>,
    filesystems: Hash<u32, Filesystem>,
    images: Hash<u32, Image>,
    trusted: Table<Device, Filesystem>,
    state: SharedWords<{ word::COUNT }>,
    generation: u32,
    /// How many more rules fit. There are never more places than rules.
    room: usize,
}

impl PolicyMaps {
    pub(crate) fn take(object: &mut Object, capacity: usize) -> Result<Self, KernelError> {
        let Map::Array(state) = object.take_map("binauth_state")? else {
            return Err(KernelError::Missing("the array STATE"));
        };
        Ok(Self {
            places: BatchingMap::new(object.take_map("binauth_places")?, capacity)?,
            rules: BatchingMap::new(object.take_map("binauth_rules")?, capacity)?,
            filesystems: object.take_map("binauth_trusted")?.try_into()?,
            images: object.take_map("binauth_images")?.try_into()?,
            place_deadlines: Deadlines::new(),
            rule_deadlines: Deadlines::new(),
            trusted: Table::new(),
            state: SharedWords::map(state.fd())?,
            generation: 0,
            room: capacity,
        })
    }

    pub(crate) fn room(&self) -> usize {
        self.room
    }

    /// Makes the whole change visible at once. After an error the maps must be replaced.
    pub(crate) fn change(
        &mut self,
        added: impl Iterator<Item = Compiled>,
        removed: impl Iterator<Item = Compiled>,
    ) -> Result<(), KernelError> {
        let next = self.generation + 1;
        // Additions first, so that a rule that one record hands to another never lapses.
        for Compiled {
            places,
            rules,
            until,
        } in added
        {
            for (location, place) in places {
                self.place_deadlines.add(location, until);
                let limited = |place: Place| Place {
                    lifetime: self.place_deadlines.limit(&location, place.lifetime),
                    ..place
                };
                let fresh = limited(Place {
                    lifetime: Lifetime::since(next),
                    ..place
                });
                self.places
                    .upsert(location, fresh, |old| limited(old.merged(place)))?;
            }
            for rule in rules {
                self.rule_deadlines.add(rule, until);
                let limited = |lifetime| self.rule_deadlines.limit(&rule, lifetime);
                let fresh = limited(Lifetime::since(next));
                let is_new = self
                    .rules
                    .upsert(rule, fresh, |old| limited(old.shared()))?;
                self.room = self.room.saturating_sub(is_new.into());
            }
        }
        self.places.flush()?;
        self.rules.flush()?;
        let (mut lapsed, mut vacated) = (Vec::new(), Vec::new());
        for Compiled {
            places,
            rules,
            until,
        } in removed
        {
            for (location, _) in places {
                // The range of sizes stays as wide as it was. That costs a hash at worst.
                let mut place = self.places.get(location)?;
                self.place_deadlines.remove(&location, until);
                place.lifetime = self
                    .place_deadlines
                    .limit(&location, place.lifetime.released(next));
                if place.lifetime.records == 0 {
                    vacated.push(location);
                }
                self.places.set(location, place)?;
            }
            for rule in rules {
                let old = self.rules.get(rule)?;
                self.rule_deadlines.remove(&rule, until);
                let lifetime = self.rule_deadlines.limit(&rule, old.released(next));
                if lifetime.records == 0 {
                    lapsed.push(rule);
                }
                self.rules.set(rule, lifetime)?;
            }
        }
        self.advance();
        for rule in lapsed {
            self.rules.remove(rule)?;
            self.room += 1;
        }
        for location in vacated {
            self.places.remove(location)?;
        }
        Ok(())
    }

    /// Starts a new generation, which drops every cached verdict.
    pub(crate) fn advance(&mut self) {
        self.generation += 1;
        self.set_word(word::GENERATION, self.generation.into());
    }

    /// On a new day the hooks report each use again, which needs the cached verdicts gone.
    pub(crate) fn follow_calendar(&mut self) {
        let today = Timestamp::now().as_second() as u64 / 86_400;
        if self.word(word::DAY) != today {
            self.set_word(word::DAY, today);
            self.advance();
        }
    }

    pub(crate) fn word(&self, index: usize) -> u64 {
        self.state.load(index)
    }

    pub(crate) fn set_word(&self, index: usize, value: u64) {
        self.state.store(index, value);
    }

    pub(crate) fn backing(&self, device: Device) -> Backing {
        self.trusted
            .get(&device)
            .map_or(Backing::DEVICE, |filesystem| filesystem.backing)
    }

    pub(crate) fn set_filesystems(
        &mut self,
        trusted: Table<Device, Filesystem>,
    ) -> Result<(), KernelError> {
        for (device, &filesystem) in &trusted {
            // Read back, since a hook drops the entry of a filesystem that is mounted again.
            if !self
                .filesystems
                .get(&Plain(device.0), 0)
                .is_ok_and(|held| held.0 == filesystem)
            {
                self.filesystems
                    .insert(Plain(device.0), Plain(filesystem), BPF_ANY)?;
            }
        }
        let earlier = std::mem::replace(&mut self.trusted, trusted);
        let mut tags_are_wrong = false;
        for (device, filesystem) in &earlier {
            // An image that was watched as it was unmounted must not vouch for the next one.
            if filesystem.backing != Backing::DEVICE && self.backing(*device) == Backing::DEVICE {
                let _ = self.images.remove(&Plain(device.0));
            }
            tags_are_wrong |= match self.trusted.get(device) {
                Some(now) => now != filesystem,
                // If an unmount has removed the entry already, no inode is left to have a verdict.
                None => self.filesystems.remove(&Plain(device.0)).is_ok(),
            };
        }
        if tags_are_wrong {
            self.advance();
        }
        Ok(())
    }
}
