//! One look at everything that is watched. It takes the baseline of whatever has none.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    path::Path,
};

use super::{
    callbacks,
    fingerprint::Key,
    kept::{Kept, Slot},
    known::KnownCode,
    kprobes,
    modules::{self, Module},
    names::Landmarks,
    region::{Patches, Region},
    registers::Registers,
    report::{Area, Blind, Examined, Seen, Suspicion},
    site::Site,
    tables,
    tasks::{self, Proc},
    view::View,
};

const IDT_SIZE: u64 = 4096;
const VECTORS_SIZE: u64 = 2048;

#[derive(Default)]
pub(super) struct Outcome {
    pub(super) bytes: BTreeMap<Area, u64>,
    pub(super) blind: Vec<(Area, Blind)>,
    pub(super) suspicions: Vec<(Area, Suspicion)>,
    /// All that are in memory.
    pub(super) modules: Vec<Module>,
}

impl Outcome {
    pub(super) fn note(&mut self, area: Area, seen: Seen<Examined>) {
        match seen {
            Ok((bytes, suspicions)) => {
                *self.bytes.entry(area).or_default() += bytes;
                (self.suspicions).extend(suspicions.into_iter().map(|it| (area, it)));
            }
            Err(blind) if self.blind.contains(&(area, blind.clone())) => {}
            Err(blind) => self.blind.push((area, blind)),
        }
    }

    /// Whether another pass might see more of it.
    pub(super) fn was_disturbed(&self, area: Area) -> bool {
        (self.blind.iter()).any(|(it, blind)| *it == area && blind.may_pass())
    }
}

pub(super) struct Pass<'a> {
    pub(super) view: View<'a>,
    pub(super) kept: &'a mut Kept,
    /// The kernel's own baselines, whose reading would be a third of the work.
    pub(super) at_hand: &'a mut Vec<(Slot, Region)>,
    pub(super) key: &'a Key,
    pub(super) proc: &'a Seen<Proc>,
    pub(super) registers: &'a mut Registers,
    /// Are needed only until the kernel's code has its baseline.
    pub(super) landmarks: Option<&'a Landmarks>,
}

/// Protected KVM takes its own code and data away from the kernel, and panics if they are read.
fn is_all_readable(view: View<'_>) -> Seen<()> {
    match view.variable::<i32>("kvm_protected_mode_initialized") {
        Ok(1..) => Err(Blind::because(
            "with protected KVM, part of it must not be read",
        )),
        _ => Ok(()),
    }
}

fn has_constant_data(view: View<'_>) -> Seen<()> {
    if cfg!(target_arch = "aarch64") && view.has("arch_static_call_transform") {
        return Err(Blind::because("this kernel patches its read-only data"));
    }
    Ok(())
}

impl Pass<'_> {
    /// `remembered` are the addresses at which modules have been.
    pub(super) fn run(mut self, remembered: &BTreeSet<u64>) -> Outcome {
        let (view, mut outcome) = (self.view, Outcome::default());
        let mut patches = self.patches();
        let code = patches
            .as_mut()
            .map_err(|blind| blind.clone())
            .and_then(|patches| {
                is_all_readable(view)?;
                let range = view.get("_stext")?..view.get("_etext")?;
                let landmarks = self.landmarks;
                let sites = || tables::of_kernel(view, landmarks.ok_or(Blind::Busy)?).map(Some);
                let (bytes, mut suspicions) = self.region(Slot::Code, range, sites, patches)?;
                suspicions.extend(callbacks::of_tracers(view)?);
                Ok((bytes, suspicions))
            });
        // arm64's table is code.
        let interrupts = match view.get("idt_table") {
            Ok(table) => self.data(Slot::InterruptTable, table..table + IDT_SIZE),
            Err(_) => (code.clone().and(view.get("vectors"))).map(|_| (VECTORS_SIZE, Vec::new())),
        };
        outcome.note(Area::KernelCode, code);
        outcome.note(Area::InterruptTable, interrupts);
        self.read_only_data(&mut outcome);
        outcome.note(Area::SecurityHooks, callbacks::of_security_modules(view));
        let modules = find_modules(view, remembered, &mut outcome.modules);
        if let Err(blind) = modules.as_ref().and(patches.as_ref()) {
            outcome.note(Area::ModuleCode, Err(blind.clone()));
        } else if let Ok(patches) = &mut patches {
            outcome.note(Area::ModuleCode, Ok((0, Vec::new())));
            for module in outcome.modules.clone() {
                outcome.note(Area::ModuleCode, self.module(&module, patches));
            }
        }
        outcome.note(Area::Modules, modules);
        let proc = self.proc.as_ref().map_err(Blind::clone);
        outcome.note(Area::Tasks, proc.and_then(|proc| tasks::hidden(view, proc)));
        for (area, seen) in self.registers.check(view) {
            outcome.note(area, seen);
        }
        outcome
    }

    fn patches(&self) -> Seen<Patches> {
        if self.view.variable::<u8>("thunks_initialized").unwrap_or(0) != 0 {
            return Err(Blind::because(
                "call depth tracking rewrites code, and keeps no record of where",
            ));
        }
        Ok(Patches {
            known: KnownCode::read(self.view)?,
            kprobes: kprobes::read(self.view)?,
        })
    }

    fn data(&mut self, slot: Slot, range: Range<u64>) -> Seen<Examined> {
        self.region(slot, range, || Ok(None), &mut Patches::default())
    }

    fn read_only_data(&mut self, outcome: &mut Outcome) {
        let view = self.view;
        let range = is_all_readable(view)
            .and(has_constant_data(view))
            .and_then(|()| Ok(view.get("__start_rodata")?..view.get("__end_rodata")?));
        let data = (range.clone()).and_then(|range| self.data(Slot::ReadOnlyData, range));
        let table = data.clone().and_then(|_| {
            let is_within = range?.contains(&view.get("sys_call_table")?);
            let writable = || Blind::because("it is not among the read-only data");
            let size = view.get("size of sys_call_table")?;
            is_within.then_some((size, Vec::new())).ok_or_else(writable)
        });
        outcome.note(Area::ReadOnlyData, data);
        outcome.note(Area::SystemCallTable, table);
    }

    fn region(
        &mut self,
        slot: Slot,
        range: Range<u64>,
        sites: impl FnOnce() -> Seen<Option<Vec<Site>>>,
        patches: &mut Patches,
    ) -> Seen<Examined> {
        let held = self.at_hand.iter().position(|(it, _)| *it == slot);
        let region = if let Some(index) = held {
            self.at_hand.swap_remove(index).1
        } else if self.kept.has(slot) {
            let region = self.kept.get(slot).and_then(|bytes| Region::decode(&bytes));
            region.ok_or_else(|| Blind::because("its baseline is damaged"))?
        } else {
            let region = Region::capture(self.view, self.key, range, sites()?)?;
            let no_room = |error| Blind::Because(format!("cannot keep a baseline: {error}"));
            self.kept.put(slot, &region.encode()).map_err(no_room)?;
            region
        };
        let (bytes, suspicions) = (region.len(), region.compare(self.view, self.key, patches));
        if !matches!(slot, Slot::Module(..)) {
            self.at_hand.push((slot, region));
        }
        Ok((bytes, suspicions?))
    }

    fn module(&mut self, module: &Module, patches: &mut Patches) -> Seen<Examined> {
        let (view, mut all) = (self.view, (0, Vec::new()));
        if module.is_livepatch {
            return Err(Blind::Because(format!(
                "{} is a livepatch, whose code is relocated as other modules load",
                module.name
            )));
        }
        if !module.is_live || module.is_starting || module.id == 0 {
            return Ok(all);
        }
        let constants = has_constant_data(view).map_or(&[][..], |()| &module.read_only);
        let ranges = [&module.code].into_iter().chain(constants);
        for (part, range) in (0..).zip(ranges).filter(|(_, range)| !range.is_empty()) {
            let sites = || {
                (part == 0)
                    .then(|| tables::of_module(view, module))
                    .transpose()
            };
            let seen = self.region(Slot::Module(module.id, part), range.clone(), sites, patches);
            // The kernel stops patching a module that is being unloaded, and then frees it.
            if !matches!(&seen, Ok((_, suspicions)) if suspicions.is_empty())
                && !module.is_unchanged(view)?
            {
                return Ok((0, Vec::new()));
            }
            let (bytes, suspicions) = seen?;
            all.0 += bytes;
            all.1.extend(suspicions);
        }
        Ok(all)
    }
}

fn find_modules(
    view: View<'_>,
    remembered: &BTreeSet<u64>,
    found: &mut Vec<Module>,
) -> Seen<Examined> {
    let sysfs = Path::new(modules::SYSFS);
    // The kernel's own parameters are always there.
    if !sysfs.join("kernel").exists() {
        return Err(Blind::because("sysfs is not mounted"));
    }
    let listed = BTreeSet::from_iter(modules::listed(view)?);
    let mut suspicions = Vec::new();
    for &address in (&listed | &modules::in_tree(view)?).union(remembered) {
        if let Some(module) = Module::at(view, address)? {
            suspicions.extend(modules::hidden(
                view,
                &module,
                listed.contains(&address),
                sysfs,
            )?);
            found.push(module);
        }
    }
    Ok((found.len() as u64 * view.get("size of module")?, suspicions))
}
