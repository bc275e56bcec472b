//! The compiled hooks: loading their maps, passing the verifier, and attaching.

use std::{sync::Mutex, thread};

use aya::{
    Btf, Ebpf, EbpfLoader, Endianness, VerifierLogLevel,
    maps::Map,
    programs::{Lsm, ProgramError, links::FdLink},
};
use binauth_common::{profile::Features, state::Instance};
use binauth_host::sync::lock;
use bytemuck::Zeroable;

use crate::{
    Group, GroupStatus, KernelError, KernelLayout,
    groups::{self, Program},
    image::Image,
    pins::{self, Pins},
    sys::Plain,
};

/// About as many as there are large programs.
const MAX_VERIFIERS: usize = 8;

pub(crate) struct Object {
    ebpf: Ebpf,
    hook_types: Btf,
    /// Some programs serve several groups, and are loaded and attached once.
    verified: Vec<&'static str>,
    links: Vec<(&'static str, FdLink)>,
}

/// Puts the core and the groups that `wanted` calls for through the verifier, and attaches nothing.
/// Fails if the core is rejected.
pub fn verify(wanted: Features) -> Result<Vec<GroupStatus>, KernelError> {
    let layout = KernelLayout::read_for(wanted)?;
    let features = wanted.union(layout.features);
    let instance = Instance {
        cache_capacity: 1,
        features: features.0,
        ..Instance::zeroed()
    };
    let mut object = Object::load(&layout, instance, None, 1)?;
    object.verify_ahead(features, &layout);
    object.verify(&groups::core(&layout))?;
    let status = |group| match object.verify_group(group, &layout) {
        Ok(()) => GroupStatus::working(group),
        Err(error) => GroupStatus::failed(group, format!("cannot be attached: {error}")),
    };
    Ok(Group::wanted(features).map(status).collect())
}

impl Object {
    /// Without `pins`, its maps are all its own and end with it.
    pub(crate) fn load(
        layout: &KernelLayout,
        instance: Instance,
        pins: Option<&Pins>,
        rule_capacity: u32,
    ) -> Result<Self, KernelError> {
        let cache_capacity = instance.cache_capacity as u32;
        let image = Image::new(Features(instance.features), &layout.offsets);
        let instance = Plain(instance);
        let mut loader = EbpfLoader::new();
        loader
            // The image has its offsets already.
            .btf(None)
            .verifier_log_level(VerifierLogLevel::DEBUG)
            .override_global("INSTANCE", &instance, true)
            .map_max_entries("binauth_places", rule_capacity)
            .map_max_entries("binauth_rules", rule_capacity)
            .map_max_entries("binauth_cache", cache_capacity);
        if let Some(pins) = pins {
            for name in ["binauth_cache", "binauth_slots", "binauth_usage"] {
                loader.map_pin_path(name, pins.cache().join(name));
            }
            for name in [
                "binauth_events",
                "binauth_runs",
                "binauth_counts",
                "binauth_locked",
                "binauth_images",
                "binauth_request",
                "binauth_install",
                "binauth_authors",
                "binauth_written",
                "binauth_started",
                "binauth_traces",
                "binauth_overlay",
                "binauth_copies",
                "binauth_asked",
                "binauth_bell",
                "binauth_listens",
            ] {
                loader.map_pin_path(name, pins::channels().join(name));
            }
        }
        Ok(Self {
            ebpf: loader.load(image.bytes()).map_err(Box::new)?,
            hook_types: Btf::parse(&layout.hook_types, Endianness::default())
                .map_err(|error| KernelError::Btf(error.to_string()))?,
            verified: Vec::new(),
            links: Vec::new(),
        })
    }

    pub(crate) fn take_map(&mut self, name: &'static str) -> Result<Map, KernelError> {
        self.ebpf.take_map(name).ok_or(KernelError::Missing(name))
    }

    /// Verifies the programs for these features on all cores, since the boot waits for that. One
    /// that fails is tried again when it is asked for, which gives the reason.
    pub(crate) fn verify_ahead(&mut self, features: Features, layout: &KernelLayout) {
        let supported =
            Group::wanted(features).filter(|group| group.require_support(layout).is_ok());
        let mut wanted = groups::core(layout);
        wanted.extend(supported.flat_map(|group| group.programs(layout)));
        let (queue, types) = (Mutex::new(self.ebpf.programs_mut()), &self.hook_types);
        let verify = |(name, program): (&str, &mut aya::programs::Program)| {
            let wanted = wanted.iter().find(|it| it.name == name)?;
            let program: &mut Lsm = program.try_into().ok()?;
            program.load(wanted.hook, types).ok().map(|()| wanted.name)
        };
        let next = || lock(&queue).next();
        let work = || Vec::from_iter(std::iter::from_fn(next).filter_map(verify));
        let cores = thread::available_parallelism().map_or(1, usize::from);
        thread::scope(|scope| {
            let start = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
            let helpers: Vec<_> = (1..cores.min(MAX_VERIFIERS)).filter_map(start).collect();
            self.verified.extend(work());
            (self.verified).extend(helpers.into_iter().flat_map(|it| it.join()).flatten());
        });
    }

    pub(crate) fn verify_group(
        &mut self,
        group: Group,
        layout: &KernelLayout,
    ) -> Result<(), KernelError> {
        group.require_support(layout)?;
        self.verify(&group.programs(layout))
    }

    pub(crate) fn verify(&mut self, programs: &[Program]) -> Result<(), KernelError> {
        for &Program { name, hook } in programs {
            if !self.verified.contains(&name) {
                lsm(&mut self.ebpf, name)?
                    .load(hook, &self.hook_types)
                    .map_err(|error| not_loaded(name, error))?;
                self.verified.push(name);
            }
        }
        Ok(())
    }

    /// Attaches all of them or none.
    pub(crate) fn attach(&mut self, programs: &[Program]) -> Result<(), KernelError> {
        let mut links = Vec::new();
        for &Program { name, .. } in programs {
            if self.links.iter().all(|(attached, _)| *attached != name) {
                let program = lsm(&mut self.ebpf, name)?;
                let link = program.attach().and_then(|id| program.take_link(id));
                let link = link.map_err(|error| KernelError::NotAttached {
                    name,
                    cause: describe(error),
                })?;
                links.push((name, link.into()));
            }
        }
        self.links.append(&mut links);
        Ok(())
    }

    /// In order of attachment.
    pub(crate) fn into_links(self) -> Vec<(&'static str, FdLink)> {
        self.links
    }
}

fn lsm<'a>(ebpf: &'a mut Ebpf, name: &'static str) -> Result<&'a mut Lsm, KernelError> {
    let program = ebpf.program_mut(name).ok_or(KernelError::Missing(name))?;
    program.try_into().map_err(|_| KernelError::Missing(name))
}

pub(crate) fn not_loaded(name: &'static str, error: ProgramError) -> KernelError {
    let ProgramError::LoadError {
        io_error,
        verifier_log,
    } = error
    else {
        let cause = describe(error);
        return KernelError::NotLoaded { name, cause };
    };
    match objection(&verifier_log.to_string()) {
        Some(objection) => KernelError::Rejected {
            name,
            objection: objection.into(),
        },
        None if io_error.raw_os_error() == Some(libc::EPERM) => KernelError::Forbidden,
        None => KernelError::NotLoaded {
            name,
            cause: io_error.to_string(),
        },
    }
}

fn describe(error: ProgramError) -> String {
    format!("{:#}", anyhow::Error::from(error))
}

/// Picks the error out of a verifier's log, which is a trace of the program, the error in a line,
/// and statistics. Newer kernels add a long explanation under a headline.
fn objection(log: &str) -> Option<&str> {
    let is_statistics = |line: &str| {
        let starts = ["processed ", "verification time ", "stack depth "];
        line.is_empty() || starts.iter().any(|start| line.starts_with(start))
    };
    let headline = log
        .lines()
        .find_map(|line| line.strip_prefix("Verification failed: "));
    headline.or_else(|| log.lines().rfind(|line| !is_statistics(line)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_objection_is_picked_from_the_verifiers_log() {
        let log = "0: R1=ctx()\n7: (79) r2 = *(u64 *)(r1 +32)\nR1 invalid mem access\n\
                   processed 8 insns (limit 1000000)\n";
        assert_eq!(objection(log), Some("R1 invalid mem access"));
        let explained = log.replace(
            "processed",
            "Verification failed: Bad\n  Do this.\nprocessed",
        );
        assert_eq!(objection(&explained), Some("Bad"));
        assert_eq!(objection("processed 0 insns (limit 1000000)\n"), None);
    }

    #[test]
    fn the_hooks_own_sha256_is_rings() {
        for length in [0, 1, 55, 56, 63, 64, 65, 119, 120, 1000] {
            let message: Vec<_> = (0..length).map(|index| (index * 7) as u8).collect();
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
                binauth_policy::Digest::of(&message).words(),
                "{length}"
            );
        }
    }
}
