//! One attached set of hooks. Starting, upgrading and growing a map all attach a new set beside the
//! old, prove it, and only then release the old.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use aya::programs::links::FdLink;
use binauth_common::{
    filesystem::Backing,
    profile::{Features, Pattern, Profile},
    rules::{Filesystem, Trust},
    state::{Instance, ModeWord, has_slept, word},
};
use binauth_host::{clock::time_asleep, inspect::open_regular, storage::Storage};
use binauth_policy::{
    Compiler, Delta, Device, Digest, Item, Mounts, Policy, Preview, Profiles, RawPath,
};
use bytemuck::Zeroable;
use ring::rand::{SecureRandom, SystemRandom};

use crate::{
    Group, GroupStatus, HookStatus, KernelError, KernelLayout, Prober, Setup, groups,
    loader::Object,
    lock,
    pins::{self, Pins},
    policy_maps::PolicyMaps,
    prehash, seal, self_test,
    statistics::CounterMaps,
    sys::Plain,
};

const MIN_RULES: usize = 4096;
/// A cache starts with an entry for each record, within these bounds, so that on most hosts root's
/// files cannot fill it even while no daemon is there to grow it.
const FIRST_CACHE_ENTRIES: (usize, usize) = (8192, 65536);

pub struct Hooks {
    maps: PolicyMaps,
    location_key: [u64; 2],
    /// The profiles that the rules in `maps` were compiled for.
    profiles: Arc<Profiles>,
    implied_bans: BTreeSet<Digest>,
    pub(crate) status: HookStatus,
    pub(crate) prober: Arc<Prober>,
    pins: Pins,
    /// Held as well as pinned, so that removing the pins detaches nothing while the daemon lives.
    _links: Vec<FdLink>,
}

impl Hooks {
    /// `prepare` runs when the new hooks can answer requests, before those of the optional features
    /// start to decide, and while the old ones are still attached.
    pub fn attach(
        setup: &Setup<'_>,
        prepare: impl FnOnce(&Prober, Features),
    ) -> Result<Self, KernelError> {
        let view = setup.filesystems.view(setup.policy);
        let upcoming = setup.upcoming.into_iter().flat_map(|delta| &delta.added);
        let has_pins = view.policy.items().chain(upcoming.clone()).any(is_pinned);
        let wanted = view
            .profiles
            .features
            .union_if(has_pins, Features::PINS)
            .union_if(lock::is_set(), Features::FOR_LOCK)
            .without(setup.postponed);
        // An overlay can cover /usr at any moment, and nothing there would run until new hooks came.
        let layout = KernelLayout::read_for(wanted.union(Features::OVERLAY))?;
        let mut features = wanted.union(layout.features);
        let mut instance = Instance::zeroed();
        SystemRandom::new()
            .fill(bytemuck::bytes_of_mut(&mut instance))
            .map_err(|_| std::io::Error::other("no random numbers"))?;
        let (least, most) = FIRST_CACHE_ENTRIES;
        // Where the daemon hashes every script in advance, they would crowd the cache at once.
        let prehashes_scripts = features.are_unhashed_at_open(Features::SCRIPTS);
        let entries = view.policy.record_count() * if prehashes_scripts { 3 } else { 1 };
        let entries = entries.next_power_of_two().clamp(least, most);
        let pins = Pins::prepare(instance.id, setup.cache_capacity.max(entries as u32))?;
        instance.cache_capacity = pins.cache_capacity.into();
        instance.slept = pins.slept;
        instance.features = features.0;
        instance.host_profile = view.profiles.host().word.0.into();
        let compiler = view.compiler(instance.location_key);
        let rules = view
            .policy
            .items()
            .chain(upcoming)
            .map(|item| compiler.rule_count(item));
        let implied_bans = view.policy.implied_bans();
        let rules = rules.sum::<usize>() + compiler.directories().rules.len() + implied_bans.len();
        let capacity = (rules + MIN_RULES / 2).next_power_of_two().max(MIN_RULES);
        let mut object = Object::load(&layout, instance, Some(&pins), capacity as u32)?;
        let core = groups::core(&layout);
        object.verify_ahead(features, &layout);
        object.verify(&core)?;
        let (mut verified, mut failed) = (Vec::new(), Vec::new());
        for group in Group::wanted(features) {
            match object.verify_group(group, &layout) {
                Ok(()) => verified.push(group),
                Err(error) => {
                    failed.push(leave_out(group, &layout, error)?);
                    features = features.without(group.feature());
                }
            }
        }

        let mut maps = PolicyMaps::take(&mut object, capacity)?;
        let compiled = view
            .policy
            .items()
            .filter_map(|item| compiler.item(item))
            .chain(implied_bans.iter().copied().map(Compiler::ban));
        maps.change(compiled.chain([compiler.directories()]), std::iter::empty())?;
        maps.set_filesystems(view.filesystems.clone())?;
        maps.set_word(word::MODE, setup.mode.0);
        maps.follow_calendar();
        bind_cgroups(&mut object, setup)?;

        object.attach(&core)?;
        let counters = CounterMaps::take(&mut object, pins.cache_capacity)?;
        let prober = Prober::new(object.take_map("binauth_request")?, &instance, counters)?;
        prober.prove()?;
        watch_images(&maps, &prober, &setup.filesystems.mounts);
        prepare(&prober, features);
        if features.has_any(Features::SEAL) {
            seal::describe(&maps, &prober, view.mounts)?;
            maps.set_word(word::SEALED_FROM, setup.seal_lifted_until.max(1));
        }
        let mut groups = failed;
        for group in verified {
            if let Err(error) = object.attach(&group.programs(&layout)) {
                groups.push(leave_out(group, &layout, error)?);
                features = features.without(group.feature());
            } else if setup.runs_self_tests {
                groups.push(self_test::run(group, &layout, &maps, &prober));
            }
        }
        Ok(Self {
            maps,
            location_key: instance.location_key,
            profiles: setup.filesystems.profiles.clone(),
            implied_bans,
            status: HookStatus {
                features,
                groups,
                is_cache_stale: false,
                limits: prehash::limits(features),
            },
            prober: prober.into(),
            _links: pins
                .publish(object.into_links())
                .map_err(KernelError::Pins)?,
            pins,
        })
    }

    fn compiler<'a>(key: [u64; 2], profiles: &'a Profiles, mounts: &'a Mounts) -> Compiler<'a> {
        Compiler {
            key,
            mounts,
            profiles,
        }
    }

    /// Whether the cache is from before a sleep, in which the disks may have been edited.
    pub(crate) fn have_slept(&self) -> bool {
        has_slept(self.pins.slept, time_asleep())
    }

    pub(crate) fn are_for(&self, profiles: &Profiles) -> bool {
        *self.profiles == *profiles
    }

    pub(crate) fn can_apply(&self, delta: &Delta, mounts: &Mounts) -> bool {
        let compiler = Self::compiler(self.location_key, &self.profiles, mounts);
        let rules: usize = delta
            .added
            .iter()
            .map(|item| compiler.rule_count(item))
            .sum();
        let has_pins = self.status.features.has_any(Features::PINS);
        rules <= self.maps.room() && (has_pins || !delta.added.iter().any(is_pinned))
    }

    pub(crate) fn apply(
        &mut self,
        change: Preview<'_>,
        mounts: &Mounts,
    ) -> Result<(), KernelError> {
        let delta = change.delta;
        let earlier = self.implied_bans.clone();
        // Other changes must not cost a pass over the records.
        if delta.added.iter().chain(&delta.removed).any(|item| {
            matches!(item, Item::Ban(_)) || item.record().is_some_and(|it| it.expanded.is_some())
        }) {
            self.implied_bans = change.implied_bans();
        }
        let ban = |digest: &Digest| Compiler::ban(*digest);
        let compiler = Self::compiler(self.location_key, &self.profiles, mounts);
        let compile = |item: &Item| compiler.item(item);
        self.maps.change(
            delta
                .added
                .iter()
                .filter_map(compile)
                .chain(self.implied_bans.difference(&earlier).map(ban)),
            delta
                .removed
                .iter()
                .filter_map(compile)
                .chain(earlier.difference(&self.implied_bans).map(ban)),
        )
    }

    /// Moves the records whose paths now lead to other filesystems.
    pub(crate) fn remount<'a>(
        &mut self,
        policy: &Policy,
        old: &'a Mounts,
        new: &'a Mounts,
    ) -> Result<(), KernelError> {
        watch_images(&self.maps, &self.prober, new);
        let points: Vec<RawPath> = old.differences(new).into_iter().map(Into::into).collect();
        let compiler = |mounts| Self::compiler(self.location_key, &self.profiles, mounts);
        // The parts of records that hold under the first table alone.
        let only_under = |mounts: &'a Mounts, other: &'a Mounts| {
            let below = points.iter().flat_map(|point| policy.records_under(point));
            let located = below.filter(|record| !record.any_location);
            located.flat_map(move |record| {
                let shared = other.places_of(record.path.as_path());
                mounts
                    .places_of(record.path.as_path())
                    .into_iter()
                    .filter(move |place| !shared.contains(place))
                    .map(move |place| compiler(mounts).record_at(&place, record))
            })
        };
        let (mut added, mut removed) = (
            only_under(new, old).peekable(),
            only_under(old, new).peekable(),
        );
        let (directories, old_directories) =
            (compiler(new).directories(), compiler(old).directories());
        if added.peek().is_none() && removed.peek().is_none() && directories == old_directories {
            return Ok(());
        }
        self.maps
            .change(added.chain([directories]), removed.chain([old_directories]))
    }

    pub(crate) fn set_filesystems(
        &mut self,
        trusted: &HashMap<Device, Filesystem>,
    ) -> Result<(), KernelError> {
        let mut trusted = trusted.clone();
        if self.status.is_cache_stale {
            trusted
                .values_mut()
                .filter(|filesystem| filesystem.trust != Trust::NONE)
                .for_each(|filesystem| filesystem.trust = Trust::VOLATILE);
        }
        self.maps.set_filesystems(trusted)
    }

    pub(crate) fn set_mode(&self, mode: ModeWord) {
        self.maps.set_word(word::MODE, mode.0);
    }

    /// The seal holds from this boot time on.
    pub(crate) fn seal_from(&self, time: u64) {
        if self.status.features.has_any(Features::SEAL) {
            self.maps.set_word(word::SEALED_FROM, time.max(1));
        }
    }

    /// Drops every cached verdict, since the sequence numbers that one depends on can wrap.
    pub(crate) fn expire_tags(&mut self) {
        self.maps.advance();
    }

    pub(crate) fn follow_calendar(&mut self) {
        self.maps.follow_calendar();
    }

    pub(crate) fn abandon_cache(
        &mut self,
        trusted: &HashMap<Device, Filesystem>,
    ) -> Result<(), KernelError> {
        self.status.is_cache_stale = true;
        self.set_filesystems(trusted)?;
        self.pins.disown_cache().map_err(KernelError::Pins)
    }
}

fn is_pinned(item: &Item) -> bool {
    item.record().is_some_and(|record| record.scope().pin)
}

/// Goes on without a group, unless the attached hooks have it: this kernel can run it then, and
/// starving the daemon of memory or descriptors must not be a way to shed it.
fn leave_out(
    group: Group,
    layout: &KernelLayout,
    error: KernelError,
) -> Result<GroupStatus, KernelError> {
    let programs = group.programs(layout);
    if !programs.is_empty() && programs.iter().all(|program| pins::has_link(program.name)) {
        return Err(error);
    }
    Ok(GroupStatus::failed(
        group,
        format!("are not attached: {error}"),
    ))
}

/// Until the hooks watch a filesystem's image they keep no digests for it, so a failure costs only
/// speed.
fn watch_images(maps: &PolicyMaps, prober: &Prober, mounts: &Mounts) {
    let mut seen = HashSet::new();
    for mount in mounts.iter() {
        if maps.backing(mount.device) == Backing::IMAGE
            && seen.insert(mount.device)
            && let [image] = &Storage::of(mount).images[..]
            && !image.is_deleted()
            && image.only_root_writes()
            && let Ok(file) = open_regular(&image.path)
        {
            let _ = prober.watch_image(&file, mount.device, image.own_writers);
        }
    }
}

fn bind_cgroups(object: &mut Object, setup: &Setup<'_>) -> Result<(), KernelError> {
    let mut bindings: aya::maps::HashMap<_, Plain<Pattern>, Plain<Profile>> =
        object.take_map("binauth_cgroups")?.try_into()?;
    for (pattern, mut profile) in setup.filesystems.profiles.bindings() {
        if setup.never_enforces && profile != Profile::OF_PARENT {
            profile.0 &= !Features::ALWAYS_ENFORCE.0 as u32;
        }
        bindings.insert(Plain(pattern), Plain(profile), 0)?;
    }
    Ok(())
}
