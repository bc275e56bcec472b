//! Keeps the kernel's copy of the policy.

use std::{collections::HashMap as Table, io};

use aya::maps::{HashMap, Map, MapData, MapError};
use binauth_common::{
    location::Location,
    rules::{Filesystem, Lifetime, Place, Rule},
    state::word,
};
use binauth_policy::{Compiled, Device};
use bytemuck::Pod;

use crate::{
    KernelError,
    loader::Object,
    sys::{Plain, SharedWords},
};

const BPF_ANY: u64 = 0;
const BPF_NOEXIST: u64 = 1;

type Hash<K, V> = HashMap<MapData, Plain<K>, Plain<V>>;

pub(crate) struct PolicyMaps {
    places: Hash<Location, Place>,
    rules: Hash<Rule, Lifetime>,
    filesystems: Hash<u32, Filesystem>,
    trusted: Table<Device, Filesystem>,
    state: SharedWords<{ word::COUNT }>,
    generation: u32,
    /// How many more rules fit. There are never more places than rules.
    room: usize,
}

/// Inserts `new`, or merges it into the value that is there. Says whether the key was new.
fn upsert<K: Pod, V: Pod>(
    map: &mut Hash<K, V>,
    key: K,
    new: V,
    merge: impl FnOnce(V) -> V,
) -> Result<bool, MapError> {
    match map.insert(Plain(key), Plain(new), BPF_NOEXIST) {
        Err(MapError::SyscallError(error))
            if error.io_error.kind() == io::ErrorKind::AlreadyExists =>
        {
            let Plain(old) = map.get(&Plain(key), 0)?;
            map.insert(Plain(key), Plain(merge(old)), BPF_ANY)
                .map(|()| false)
        }
        result => result.map(|()| true),
    }
}

impl PolicyMaps {
    pub(crate) fn take(object: &mut Object, capacity: usize) -> Result<Self, KernelError> {
        let Map::Array(state) = object.take_map("binauth_state")? else {
            return Err(KernelError::Missing("the array STATE"));
        };
        Ok(Self {
            places: object.take_map("binauth_places")?.try_into()?,
            rules: object.take_map("binauth_rules")?.try_into()?,
            filesystems: object.take_map("binauth_trusted")?.try_into()?,
            trusted: Table::new(),
            state: SharedWords::map(state.fd())?,
            generation: 0,
            room: capacity,
        })
    }

    pub(crate) fn room(&self) -> usize {
        self.room
    }

    /// Makes the whole change visible at once. After an error the maps are fit only for replacing.
    pub(crate) fn change(
        &mut self,
        added: impl Iterator<Item = Compiled>,
        removed: impl Iterator<Item = Compiled>,
    ) -> Result<(), KernelError> {
        let next = self.generation + 1;
        // Additions first, so that a rule that one record hands to another never lapses.
        for Compiled { places, rules } in added {
            for (location, place) in places {
                upsert(&mut self.places, location, place, |old| old.merged(place))?;
            }
            for rule in rules {
                let fresh = Lifetime {
                    since: next,
                    until: u32::MAX,
                    records: 1,
                };
                let is_new = upsert(&mut self.rules, rule, fresh, |old| Lifetime {
                    records: old.records + 1,
                    ..old
                })?;
                self.room = self.room.saturating_sub(is_new.into());
            }
        }
        let (mut lapsed, mut vacated) = (Vec::new(), Vec::new());
        for Compiled { places, rules } in removed {
            vacated.extend(places.into_iter().map(|(location, _)| Plain(location)));
            for rule in rules.into_iter().map(Plain) {
                let Plain(mut lifetime) = self.rules.get(&rule, 0)?;
                lifetime.records = lifetime.records.saturating_sub(1);
                if lifetime.records == 0 {
                    lifetime.until = next;
                    lapsed.push(rule);
                }
                self.rules.insert(rule, Plain(lifetime), BPF_ANY)?;
            }
        }
        self.advance();
        for rule in lapsed {
            self.rules.remove(&rule)?;
            self.room += 1;
        }
        for location in vacated {
            // The range of sizes stays as wide as it was. That costs a hash at worst.
            match self.places.get(&location, 0)?.0 {
                Place { records: ..=1, .. } => self.places.remove(&location)?,
                place => self.places.insert(
                    location,
                    Plain(Place {
                        records: place.records - 1,
                        ..place
                    }),
                    BPF_ANY,
                )?,
            }
        }
        Ok(())
    }

    /// Clears every authenticated bit.
    pub(crate) fn advance(&mut self) {
        self.generation += 1;
        self.set_word(word::GENERATION, self.generation.into());
    }

    pub(crate) fn word(&self, index: usize) -> u64 {
        self.state.load(index)
    }

    pub(crate) fn set_word(&self, index: usize, value: u64) {
        self.state.store(index, value);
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
            tags_are_wrong |= match self.trusted.get(device) {
                Some(now) => now != filesystem,
                // If that hook has removed it already, its inodes are gone, as after each container.
                None => self.filesystems.remove(&Plain(device.0)).is_ok(),
            };
        }
        if tags_are_wrong {
            self.advance();
        }
        Ok(())
    }
}
