//! One attached set of hooks. Starting, upgrading and growing a map all attach a new set beside the
//! old, prove it, and only then release the old.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use aya::{
    Btf, Ebpf, EbpfLoader, Endianness, VerifierLogLevel,
    maps::{Array, Map, MapData, PerCpuArray},
    programs::{Lsm, links::FdLink},
};
use binauth_common::{
    cache::Usage,
    profile::{Features, Pattern, Profile},
    rules::{Filesystem, Trust},
    state::{Counters, Instance, ModeWord, word},
};
use bytemuck::Zeroable;
use ring::rand::{SecureRandom, SystemRandom};

use super::{
    KernelError, Prober, Shape,
    pins::{self, Pins},
    policy_maps::PolicyMaps,
    programs::{self, Program},
    seal,
};
use crate::{
    policy::{Compiler, Delta, Device, Digest, Item, Mounts, Policy, Profiles, RawPath, View},
    sys::{self, Plain},
};

static OBJECT: &[u8] = aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/binauth-ebpf.o"));

const MIN_RULES: usize = 4096;
/// A cache starts with an entry for each record, within these bounds, so that on most hosts root's
/// files cannot fill it even while no daemon is there to grow it.
const FIRST_CACHE_ENTRIES: (usize, usize) = (8192, 65536);

/// What a new set of hooks starts with.
pub(crate) struct Setup<'a> {
    pub(crate) view: View<'a>,
    pub(crate) mode: ModeWord,
    /// Items about to be added, to leave room for.
    pub(crate) upcoming: Option<&'a Delta>,
    pub(crate) cache_capacity: u32,
    /// Besides those of the profiles and of the kernel.
    pub(crate) features: Features,
    /// Left out, though a profile has them.
    pub(crate) postponed: Features,
    /// Under the boot switch no profile enforces, whatever its own mode.
    pub(crate) never_enforces: bool,
    pub(crate) seal_lifted_until: u64,
}

pub(crate) struct Statistics {
    pub(crate) counters: Counters,
    pub(crate) usage: Usage,
    pub(crate) cache_capacity: u32,
}

pub(crate) struct Hooks {
    maps: PolicyMaps,
    location_key: [u64; 2],
    /// Those that its rules were compiled for.
    profiles: Profiles,
    implied_bans: BTreeSet<Digest>,
    pub(crate) features: Features,
    prober: Arc<Prober>,
    counters: PerCpuArray<MapData, Plain<Counters>>,
    usage: Array<MapData, Plain<Usage>>,
    pins: Pins,
    /// The hooks stopped running for a time, so the cache has missed writes.
    cache_is_stale: bool,
    /// Held as well as pinned, so that removing the pins ends nothing while the daemon lives.
    _links: Vec<FdLink>,
}

pub(super) fn take_map(object: &mut Ebpf, name: &'static str) -> Result<Map, KernelError> {
    object.take_map(name).ok_or(KernelError::Missing(name))
}

impl Hooks {
    /// `prepare` runs when the new hooks can answer requests, before those of the optional features
    /// start to decide, and while the old ones are still attached.
    pub(crate) fn attach(
        setup: &Setup<'_>,
        prepare: impl FnOnce(&Prober, Features),
    ) -> Result<Self, KernelError> {
        let profiles = setup.view.profiles;
        let wanted = setup
            .features
            .and(profiles.features)
            .without(setup.postponed);
        if wanted.has_any(Features::CONTAINERS) {
            sys::load_overlayfs();
        }
        let shape = Shape::read()?;
        let features = wanted.and(shape.features);
        let mut instance = Instance::zeroed();
        (SystemRandom::new().fill(bytemuck::bytes_of_mut(&mut instance)))
            .map_err(|_| std::io::Error::other("no random numbers"))?;
        let (least, most) = FIRST_CACHE_ENTRIES;
        // Where the daemon hashes every script in advance, they would crowd the cache at once.
        let holds_scripts = features.are_unhashed_at_open(Features::SCRIPTS);
        let entries = setup.view.policy.record_count() * if holds_scripts { 3 } else { 1 };
        let entries = entries.next_power_of_two().clamp(least, most);
        let pins = Pins::prepare(instance.id, setup.cache_capacity.max(entries as u32))?;
        instance.cache_capacity = pins.cache_capacity.into();
        instance.features = features.0;
        instance.host_profile = profiles.host().word.0.into();
        let compiler = setup.view.compiler(instance.location_key);
        let items = &setup.view.policy.items;
        let upcoming = setup.upcoming.into_iter().flat_map(|delta| &delta.added);
        let rules = items
            .iter()
            .chain(upcoming)
            .map(|item| compiler.rule_count(item));
        let implied_bans = setup.view.policy.implied_bans();
        let rules = rules.sum::<usize>() + compiler.directories().rules.len() + implied_bans.len();
        let capacity = (rules + MIN_RULES / 2).next_power_of_two().max(MIN_RULES);
        let mut object = load(&shape, instance, &pins, capacity as u32)?;
        let (always, optional) = (
            programs::always(&shape),
            programs::optional(&shape, features),
        );
        load_programs(&mut object, &shape, always.iter().chain(&optional))?;

        let mut maps = PolicyMaps::take(&mut object, capacity)?;
        let compiled = (items.iter().filter_map(|item| compiler.item(item)))
            .chain(implied_bans.iter().copied().map(Compiler::ban));
        maps.change(compiled.chain([compiler.directories()]), std::iter::empty())?;
        maps.set_filesystems(setup.view.filesystems.clone())?;
        maps.set_word(word::MODE, setup.mode.0);
        bind_cgroups(&mut object, setup)?;

        let mut links = attach(&mut object, &always)?;
        let prober = Prober::new(take_map(&mut object, "binauth_request")?, instance.id)?;
        prober.prove()?;
        prepare(&prober, features);
        if features.has_any(Features::SEAL) {
            seal::describe(&maps, &prober, setup.view.mounts)?;
            maps.set_word(word::SEALED_FROM, setup.seal_lifted_until.max(1));
        }
        links.extend(attach(&mut object, &optional)?);
        Ok(Self {
            maps,
            location_key: instance.location_key,
            profiles: profiles.clone(),
            implied_bans,
            features,
            prober: prober.into(),
            counters: take_map(&mut object, "binauth_counts")?.try_into()?,
            usage: take_map(&mut object, "binauth_usage")?.try_into()?,
            cache_is_stale: false,
            _links: pins.publish(links).map_err(KernelError::Pins)?,
            pins,
        })
    }

    pub(crate) fn prober(&self) -> &Arc<Prober> {
        &self.prober
    }

    fn compiler<'a>(key: [u64; 2], profiles: &'a Profiles, mounts: &'a Mounts) -> Compiler<'a> {
        Compiler {
            key,
            mounts,
            profiles,
        }
    }

    pub(crate) fn are_for(&self, profiles: &Profiles) -> bool {
        self.profiles == *profiles
    }

    pub(crate) fn has_room_for(&self, delta: &Delta, mounts: &Mounts) -> bool {
        let compiler = Self::compiler(self.location_key, &self.profiles, mounts);
        delta
            .added
            .iter()
            .map(|item| compiler.rule_count(item))
            .sum::<usize>()
            <= self.maps.room()
    }

    /// `delta` is what led to `policy`.
    pub(crate) fn apply(
        &mut self,
        delta: &Delta,
        policy: &Policy,
        mounts: &Mounts,
    ) -> Result<(), KernelError> {
        let earlier = self.implied_bans.clone();
        // Other changes must not cost a pass over the records.
        if delta.added.iter().chain(&delta.removed).any(|item| {
            matches!(item, Item::Ban(_)) || item.record().is_some_and(|it| it.expanded.is_some())
        }) {
            self.implied_bans = policy.implied_bans();
        }
        let ban = |digest: &Digest| Compiler::ban(*digest);
        let compiler = Self::compiler(self.location_key, &self.profiles, mounts);
        let compile = |item: &Item| compiler.item(item);
        self.maps.change(
            (delta.added.iter().filter_map(compile))
                .chain(self.implied_bans.difference(&earlier).map(ban)),
            (delta.removed.iter().filter_map(compile))
                .chain(earlier.difference(&self.implied_bans).map(ban)),
        )
    }

    /// Moves the records whose paths now lead to other filesystems.
    pub(crate) fn remount(
        &mut self,
        policy: &Policy,
        old: &Mounts,
        new: &Mounts,
    ) -> Result<(), KernelError> {
        let points = Vec::from_iter(old.differences(new).into_iter().map(RawPath::from));
        let below = points.iter().flat_map(|point| policy.records_under(point));
        let moved = Vec::from_iter(below.filter(|record| {
            !record.any_location
                && old.place_of(record.path.as_path()) != new.place_of(record.path.as_path())
        }));
        let compiler = |mounts| Self::compiler(self.location_key, &self.profiles, mounts);
        if points.is_empty()
            || moved.is_empty() && compiler(old).directories() == compiler(new).directories()
        {
            return Ok(());
        }
        let under = |mounts| {
            let records = moved
                .iter()
                .filter_map(move |record| compiler(mounts).record(record));
            records.chain([compiler(mounts).directories()])
        };
        self.maps.change(under(new), under(old))
    }

    pub(crate) fn set_filesystems(
        &mut self,
        trusted: &HashMap<Device, Filesystem>,
    ) -> Result<(), KernelError> {
        let mut trusted = trusted.clone();
        if self.cache_is_stale {
            trusted
                .values_mut()
                .for_each(|filesystem| filesystem.trust = Trust::VOLATILE);
        }
        self.maps.set_filesystems(trusted)
    }

    pub(crate) fn set_mode(&self, mode: ModeWord) {
        self.maps.set_word(word::MODE, mode.0);
    }

    /// The seal holds from this boot time on.
    pub(crate) fn seal_from(&self, time: u64) {
        self.maps.set_word(word::SEALED_FROM, time.max(1));
    }

    /// Makes every file take the long way once, since the sequence numbers in a tag can wrap.
    pub(crate) fn expire_tags(&mut self) {
        self.maps.advance();
    }

    /// For when the hooks have stopped running: should they resume, they use no cached digest.
    pub(crate) fn abandon_cache(
        &mut self,
        trusted: &HashMap<Device, Filesystem>,
    ) -> Result<(), KernelError> {
        self.cache_is_stale = true;
        self.set_filesystems(trusted)?;
        self.pins.disown_cache().map_err(KernelError::Pins)
    }

    pub(crate) fn cache_is_stale(&self) -> bool {
        self.cache_is_stale
    }

    pub(crate) fn statistics(&self) -> Result<Statistics, KernelError> {
        let mut counters = Counters::zeroed();
        for Plain(of_cpu) in self.counters.get(&0, 0)?.iter() {
            let sums: &mut [u64] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut counters));
            for (sum, part) in sums
                .iter_mut()
                .zip(bytemuck::cast_slice::<_, u64>(&[*of_cpu]))
            {
                *sum += part;
            }
        }
        Ok(Statistics {
            counters,
            usage: self.usage.get(&0, 0)?.0,
            cache_capacity: self.pins.cache_capacity,
        })
    }
}

fn load(
    shape: &Shape,
    instance: Instance,
    pins: &Pins,
    rule_capacity: u32,
) -> Result<Ebpf, KernelError> {
    let (layout, instance) = (Plain(shape.layout), Plain(instance));
    let mut loader = EbpfLoader::new();
    loader
        // The programs have no relocations: offsets come from `LAYOUT`.
        .btf(None)
        .verifier_log_level(VerifierLogLevel::DEBUG)
        .override_global("LAYOUT", &layout, true)
        .override_global("INSTANCE", &instance, true)
        .map_max_entries("binauth_places", rule_capacity)
        .map_max_entries("binauth_rules", rule_capacity)
        .map_max_entries("binauth_cache", pins.cache_capacity);
    for name in ["binauth_cache", "binauth_slots", "binauth_usage"] {
        loader.map_pin_path(name, pins.cache().join(name));
    }
    for name in ["binauth_events", "binauth_counts", "binauth_request"] {
        loader.map_pin_path(name, pins::channels().join(name));
    }
    Ok(loader.load(OBJECT).map_err(Box::new)?)
}

/// Passes the verifier with every program before any is attached.
fn load_programs<'a>(
    object: &mut Ebpf,
    shape: &Shape,
    programs: impl Iterator<Item = &'a Program>,
) -> Result<(), KernelError> {
    let btf = Btf::parse(&shape.hook_types, Endianness::default())
        .map_err(|error| KernelError::Btf(error.to_string()))?;
    for &Program { name, hook } in programs {
        program(object, name)?
            .load(hook, &btf)
            .map_err(rejected(name))?;
    }
    Ok(())
}

fn bind_cgroups(object: &mut Ebpf, setup: &Setup<'_>) -> Result<(), KernelError> {
    let mut bindings: aya::maps::HashMap<_, Plain<Pattern>, Plain<Profile>> =
        take_map(object, "binauth_cgroups")?.try_into()?;
    for (pattern, mut profile) in setup.view.profiles.bindings() {
        if setup.never_enforces && profile != Profile::OF_PARENT {
            profile.0 &= !Features::ALWAYS_ENFORCE.0 as u32;
        }
        bindings.insert(Plain(pattern), Plain(profile), 0)?;
    }
    Ok(())
}

fn attach(
    object: &mut Ebpf,
    programs: &[Program],
) -> Result<Vec<(&'static str, FdLink)>, KernelError> {
    let attach_one = |&Program { name, .. }| {
        let program = program(object, name)?;
        let link = program.attach().and_then(|id| program.take_link(id));
        Ok((name, link.map_err(rejected(name))?.into()))
    };
    programs.iter().map(attach_one).collect()
}

fn program<'a>(object: &'a mut Ebpf, name: &'static str) -> Result<&'a mut Lsm, KernelError> {
    object
        .program_mut(name)
        .ok_or(KernelError::Missing(name))?
        .try_into()
        .map_err(rejected(name))
}

fn rejected(name: &'static str) -> impl FnOnce(aya::programs::ProgramError) -> KernelError {
    move |error| KernelError::Program {
        name,
        error: error.into(),
    }
}

#[cfg(test)]
mod tests {
    use goblin::elf::{Elf, section_header::SHF_EXECINSTR};

    use super::*;

    #[test]
    fn the_hooks_own_sha256_is_rings() {
        for length in [0, 1, 55, 56, 63, 64, 65, 119, 120, 1000] {
            let message = Vec::from_iter((0..length).map(|index| (index * 7) as u8));
            let mut state = binauth_common::sha256::Sha256::new(length);
            for block in 0..state.blocks() {
                state.load(block, |bytes, count, offset| {
                    let part = message.iter().skip(offset as usize).take(count as usize);
                    bytes
                        .iter_mut()
                        .zip(part)
                        .for_each(|(to, from)| *to = *from);
                });
                (0..64).for_each(|number| state.round(number));
                state.end_block();
            }
            let mut digest = [0; 4];
            state.digest(&mut digest);
            assert_eq!(
                digest,
                crate::policy::Digest::of(&message).words(),
                "{length}"
            );
        }
    }

    /// Only the fetching form of an atomic add is a barrier on every architecture.
    #[test]
    fn every_atomic_instruction_fetches() {
        const ATOMIC_64: u8 = 0xdb;
        const FETCH_ADD: [u8; 4] = [1, 0, 0, 0];
        let elf = Elf::parse(OBJECT).unwrap();
        let code = elf
            .section_headers
            .iter()
            .filter(|section| section.sh_flags & u64::from(SHF_EXECINSTR) != 0);
        let instructions =
            code.flat_map(|section| OBJECT[section.file_range().unwrap()].chunks_exact(8));
        let atomics =
            Vec::from_iter(instructions.filter(|instruction| instruction[0] == ATOMIC_64));
        assert!(atomics.len() >= 8, "the barriers are gone");
        assert!(
            atomics
                .iter()
                .all(|instruction| instruction[4..] == FETCH_ADD)
        );
    }
}
