//! One attached set of hooks. Starting, upgrading and growing a map all attach a new set beside the
//! old, prove it, and only then release the old.

use std::{collections::HashMap, sync::Arc};

use aya::{
    Btf, Ebpf, EbpfLoader, VerifierLogLevel,
    maps::{Array, Map, MapData, PerCpuArray},
    programs::{Lsm, links::FdLink},
};
use binauth_common::{
    cache::Usage,
    rules::{Filesystem, Trust},
    state::{Counters, Instance, ModeWord},
};
use bytemuck::Zeroable;
use ring::rand::{SecureRandom, SystemRandom};

use super::{
    KernelError, Prober, Shape,
    pins::{self, Pins},
    policy_maps::{PolicyMaps, rule_count},
};
use crate::{
    policy::{Compiler, Delta, Device, Item, Mounts, Policy, RawPath, View},
    sys::Plain,
};

static OBJECT: &[u8] = aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/binauth-ebpf.o"));

/// In order of attachment: what invalidates the cache must be there before what fills it.
const HOOKS: [&str; 10] = [
    "inode_free_security",
    "sb_free_security",
    "d_instantiate",
    "inode_rename",
    "inode_setattr",
    "file_open",
    "file_mprotect",
    "mmap_file",
    "bprm_check_security",
    "bprm_creds_from_file",
];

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
}

pub(crate) struct Statistics {
    pub(crate) counters: Counters,
    pub(crate) usage: Usage,
    pub(crate) cache_capacity: u32,
}

pub(crate) struct Hooks {
    maps: PolicyMaps,
    location_key: [u64; 2],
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
    /// `prepare` runs when the new hooks work and the old ones are still attached.
    pub(crate) fn attach(
        setup: &Setup<'_>,
        prepare: impl FnOnce(&Prober),
    ) -> Result<Self, KernelError> {
        let shape = Shape::read()?;
        let mut instance = Instance::zeroed();
        (SystemRandom::new().fill(bytemuck::bytes_of_mut(&mut instance)))
            .map_err(|_| std::io::Error::other("no random numbers"))?;
        let (least, most) = FIRST_CACHE_ENTRIES;
        let entries = setup
            .view
            .policy
            .record_count()
            .next_power_of_two()
            .clamp(least, most);
        let pins = Pins::prepare(instance.id, setup.cache_capacity.max(entries as u32))?;
        instance.cache_capacity = pins.cache_capacity.into();
        let items = &setup.view.policy.items;
        let rules = rule_count(items) + setup.upcoming.map_or(0, |delta| rule_count(&delta.added));
        let capacity = (rules + MIN_RULES / 2).next_power_of_two().max(MIN_RULES);
        let mut object = load(&shape, instance, &pins, capacity as u32)?;
        let programs = load_programs(&mut object, &shape)?;

        let mut maps = PolicyMaps::take(&mut object, capacity)?;
        let compiler = Compiler {
            key: instance.location_key,
            mounts: setup.view.mounts,
        };
        maps.change(
            items.iter().filter_map(|item| compiler.item(item)),
            std::iter::empty(),
        )?;
        maps.set_filesystems(setup.view.filesystems.clone())?;
        maps.set_mode(setup.mode);

        let links = programs
            .into_iter()
            .map(|name| Ok((name, attach(&mut object, name)?)));
        let links = links.collect::<Result<_, KernelError>>()?;
        let prober = Prober::new(take_map(&mut object, "REQUESTS")?, instance.id)?;
        prober.prove()?;
        prepare(&prober);
        Ok(Self {
            maps,
            location_key: instance.location_key,
            prober: prober.into(),
            counters: take_map(&mut object, "COUNTERS")?.try_into()?,
            usage: take_map(&mut object, "USAGE")?.try_into()?,
            cache_is_stale: false,
            _links: pins.publish(links).map_err(KernelError::Pins)?,
            pins,
        })
    }

    pub(crate) fn prober(&self) -> &Arc<Prober> {
        &self.prober
    }

    pub(crate) fn has_room_for(&self, delta: &Delta) -> bool {
        rule_count(&delta.added) <= self.maps.room()
    }

    pub(crate) fn apply(&mut self, delta: &Delta, mounts: &Mounts) -> Result<(), KernelError> {
        let compiler = Compiler {
            key: self.location_key,
            mounts,
        };
        let compile = |item: &Item| compiler.item(item);
        self.maps.change(
            delta.added.iter().filter_map(compile),
            delta.removed.iter().filter_map(compile),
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
        if moved.is_empty() {
            return Ok(());
        }
        let under = |mounts| {
            let compiler = Compiler {
                key: self.location_key,
                mounts,
            };
            moved
                .iter()
                .filter_map(move |record| compiler.record(record))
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
        self.maps.set_mode(mode);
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
        .map_max_entries("PLACES", rule_capacity)
        .map_max_entries("RULES", rule_capacity)
        .map_max_entries("CACHE", pins.cache_capacity);
    for name in ["CACHE", "SLOTS", "USAGE"] {
        loader.map_pin_path(name, pins.cache().join(name));
    }
    for name in ["EVENTS", "COUNTERS", "REQUESTS"] {
        loader.map_pin_path(name, pins::channels().join(name));
    }
    Ok(loader.load(OBJECT).map_err(Box::new)?)
}

/// Passes the verifier with every program before any is attached. Gives their names.
fn load_programs(
    object: &mut Ebpf,
    shape: &Shape,
) -> Result<[&'static str; HOOKS.len()], KernelError> {
    let btf = Btf::from_sys_fs().map_err(|error| KernelError::Btf(error.to_string()))?;
    let names = HOOKS.map(|hook| match hook {
        "inode_setattr" if shape.setattr_has_idmap => "inode_setattr_idmap",
        _ => hook,
    });
    for (name, hook) in names.into_iter().zip(HOOKS) {
        program(object, name)?
            .load(hook, &btf)
            .map_err(rejected(name))?;
    }
    Ok(names)
}

fn attach(object: &mut Ebpf, name: &'static str) -> Result<FdLink, KernelError> {
    let program = program(object, name)?;
    let link = program.attach().and_then(|id| program.take_link(id));
    Ok(link.map_err(rejected(name))?.into())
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
