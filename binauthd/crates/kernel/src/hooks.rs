//! One attached set of hooks. Starting, upgrading and growing a map all attach a new set beside the
//! old, prove it, and only then release the old.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use aya::{
    maps::{Array, MapData, PerCpuArray},
    programs::links::FdLink,
};
use binauth_common::{
    cache::Usage,
    profile::{Features, Pattern, Profile},
    rules::{Filesystem, Trust},
    state::{Counters, Instance, ModeWord, word},
};
use binauth_policy::{
    Compiler, Delta, Device, Digest, Item, Mounts, Policy, Profiles, RawPath, View,
};
use bytemuck::Zeroable;
use ring::rand::{SecureRandom, SystemRandom};

use crate::{
    Group, GroupStatus, KernelError, Prober, Shape, groups,
    object::Object,
    pins::{self, Pins},
    policy_maps::PolicyMaps,
    seal, self_test,
    sys::Plain,
};

const MIN_RULES: usize = 4096;
/// A cache starts with an entry for each record, within these bounds, so that on most hosts root's
/// files cannot fill it even while no daemon is there to grow it.
const FIRST_CACHE_ENTRIES: (usize, usize) = (8192, 65536);

/// What a new set of hooks starts with.
pub struct Setup<'a> {
    pub view: View<'a>,
    pub mode: ModeWord,
    /// Items about to be added, to leave room for.
    pub upcoming: Option<&'a Delta>,
    pub cache_capacity: u32,
    /// Besides those of the profiles and of the kernel.
    pub features: Features,
    /// Left out, though a profile has them.
    pub postponed: Features,
    /// Under the boot switch no profile enforces, whatever its own mode.
    pub never_enforces: bool,
    pub seal_lifted_until: u64,
    /// They need a writable /run, and a daemon to report to.
    pub runs_self_tests: bool,
}

pub struct Statistics {
    pub counters: Counters,
    pub usage: Usage,
    pub cache_capacity: u32,
}

pub struct Hooks {
    maps: PolicyMaps,
    location_key: [u64; 2],
    /// Those that its rules were compiled for.
    profiles: Profiles,
    implied_bans: BTreeSet<Digest>,
    /// Without those whose hooks could not be attached.
    pub features: Features,
    /// Each optional group that the settings and the kernel call for.
    pub groups: Vec<GroupStatus>,
    prober: Arc<Prober>,
    counters: PerCpuArray<MapData, Plain<Counters>>,
    usage: Array<MapData, Plain<Usage>>,
    pins: Pins,
    /// The hooks stopped running for a time, so the cache has missed writes.
    cache_is_stale: bool,
    /// Held as well as pinned, so that removing the pins ends nothing while the daemon lives.
    _links: Vec<FdLink>,
}

impl Hooks {
    /// `prepare` runs when the new hooks can answer requests, before those of the optional features
    /// start to decide, and while the old ones are still attached.
    pub fn attach(
        setup: &Setup<'_>,
        prepare: impl FnOnce(&Prober, Features),
    ) -> Result<Self, KernelError> {
        let profiles = setup.view.profiles;
        let wanted = setup
            .features
            .and(profiles.features)
            .without(setup.postponed);
        let shape = Shape::read_for(wanted)?;
        let mut features = wanted.and(shape.features);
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
        let mut object = Object::load(&shape, instance, Some(&pins), capacity as u32)?;
        let core = groups::core(&shape);
        object.verify(&core)?;
        let (mut verified, mut failed) = (Vec::new(), Vec::new());
        for group in Group::wanted(features) {
            match object.verify_group(group, &shape) {
                Ok(()) => verified.push(group),
                Err(error) => {
                    failed.push(leave_out(group, &shape, error)?);
                    features = features.without(group.feature());
                }
            }
        }

        let mut maps = PolicyMaps::take(&mut object, capacity)?;
        let compiled = (items.iter().filter_map(|item| compiler.item(item)))
            .chain(implied_bans.iter().copied().map(Compiler::ban));
        maps.change(compiled.chain([compiler.directories()]), std::iter::empty())?;
        maps.set_filesystems(setup.view.filesystems.clone())?;
        maps.set_word(word::MODE, setup.mode.0);
        bind_cgroups(&mut object, setup)?;

        object.attach(&core)?;
        let prober = Prober::new(object.take_map("binauth_request")?, instance.id)?;
        prober.prove()?;
        prepare(&prober, features);
        if features.has_any(Features::SEAL) {
            seal::describe(&maps, &prober, setup.view.mounts)?;
            maps.set_word(word::SEALED_FROM, setup.seal_lifted_until.max(1));
        }
        let mut groups = failed;
        for group in verified {
            if let Err(error) = object.attach(&group.programs(&shape)) {
                groups.push(leave_out(group, &shape, error)?);
                features = features.without(group.feature());
            } else if setup.runs_self_tests {
                groups.push(self_test::run(group, &shape, &maps, &prober));
            }
        }
        Ok(Self {
            maps,
            location_key: instance.location_key,
            profiles: profiles.clone(),
            implied_bans,
            features,
            groups,
            prober: prober.into(),
            counters: object.take_map("binauth_counts")?.try_into()?,
            usage: object.take_map("binauth_usage")?.try_into()?,
            cache_is_stale: false,
            _links: pins
                .publish(object.into_links())
                .map_err(KernelError::Pins)?,
            pins,
        })
    }

    pub fn prober(&self) -> &Arc<Prober> {
        &self.prober
    }

    fn compiler<'a>(key: [u64; 2], profiles: &'a Profiles, mounts: &'a Mounts) -> Compiler<'a> {
        Compiler {
            key,
            mounts,
            profiles,
        }
    }

    pub fn are_for(&self, profiles: &Profiles) -> bool {
        self.profiles == *profiles
    }

    pub fn has_room_for(&self, delta: &Delta, mounts: &Mounts) -> bool {
        let compiler = Self::compiler(self.location_key, &self.profiles, mounts);
        delta
            .added
            .iter()
            .map(|item| compiler.rule_count(item))
            .sum::<usize>()
            <= self.maps.room()
    }

    /// `delta` is what led to `policy`.
    pub fn apply(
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
    pub fn remount(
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

    pub fn set_filesystems(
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

    pub fn set_mode(&self, mode: ModeWord) {
        self.maps.set_word(word::MODE, mode.0);
    }

    /// The seal holds from this boot time on.
    pub fn seal_from(&self, time: u64) {
        if self.features.has_any(Features::SEAL) {
            self.maps.set_word(word::SEALED_FROM, time.max(1));
        }
    }

    /// Makes every file take the long way once, since the sequence numbers in a tag can wrap.
    pub fn expire_tags(&mut self) {
        self.maps.advance();
    }

    /// For when the hooks have stopped running: should they resume, they use no cached digest.
    pub fn abandon_cache(
        &mut self,
        trusted: &HashMap<Device, Filesystem>,
    ) -> Result<(), KernelError> {
        self.cache_is_stale = true;
        self.set_filesystems(trusted)?;
        self.pins.disown_cache().map_err(KernelError::Pins)
    }

    pub fn cache_is_stale(&self) -> bool {
        self.cache_is_stale
    }

    pub fn statistics(&self) -> Result<Statistics, KernelError> {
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

/// Goes on without a group, unless the attached hooks have it: this kernel can run it then, and
/// starving the daemon of memory or descriptors must not be a way to shed it.
fn leave_out(group: Group, shape: &Shape, error: KernelError) -> Result<GroupStatus, KernelError> {
    let programs = group.programs(shape);
    if !programs.is_empty() && programs.iter().all(|program| pins::has_link(program.name)) {
        return Err(error);
    }
    Ok(GroupStatus::failed(
        group,
        format!("are not attached: {error}"),
    ))
}

fn bind_cgroups(object: &mut Object, setup: &Setup<'_>) -> Result<(), KernelError> {
    let mut bindings: aya::maps::HashMap<_, Plain<Pattern>, Plain<Profile>> =
        object.take_map("binauth_cgroups")?.try_into()?;
    for (pattern, mut profile) in setup.view.profiles.bindings() {
        if setup.never_enforces && profile != Profile::OF_PARENT {
            profile.0 &= !Features::ALWAYS_ENFORCE.0 as u32;
        }
        bindings.insert(Plain(pattern), Plain(profile), 0)?;
    }
    Ok(())
}
