//! Turns an address into a symbol and an offset.

use super::{
    modules::Module,
    programs::Programs,
    report::Kind,
    view::{Names, View},
};

#[derive(Clone, Default)]
pub(super) struct Place {
    pub(super) symbol: String,
    pub(super) start: u64,
    pub(super) module: Option<String>,
}

impl Place {
    /// Of several symbols at one address, a function's or an object's says more than a section's.
    fn consider(&mut self, target: u64, address: u64, name: &[u8]) {
        let is_better = address > self.start || self.symbol.starts_with('_');
        if (self.start..=target).contains(&address) && is_better && !name.is_empty() {
            (self.symbol, self.start) = (String::from_utf8_lossy(name).into(), address);
        }
    }

    /// What a changed byte is a change of.
    pub(super) fn refine(&self, kind: Kind) -> Kind {
        const SECURITY_MODULES: &str = "capability landlock lockdown yama loadpin safesetid ima \
            evm apparmor selinux smack tomoyo ipe bpf_lsm";
        let is_of_hooks = |symbol: &str| {
            let owner = symbol.strip_suffix("_hooks");
            SECURITY_MODULES.split(' ').any(|name| Some(name) == owner)
                || matches!(symbol, "security_hook_heads" | "static_calls_table")
        };
        match &*self.symbol {
            "vectors" if kind == Kind::Code && self.module.is_none() => Kind::InterruptTable,
            _ if kind != Kind::ReadOnlyData || self.module.is_some() => kind,
            "idt_table" => Kind::InterruptTable,
            symbol if symbol.ends_with("sys_call_table") => Kind::SystemCallTable,
            symbol if is_of_hooks(symbol) => Kind::SecurityHook,
            _ => kind,
        }
    }
}

/// The symbols are not kept, since they are large and this is rare. Without one, a place counts
/// from the start of the kernel or the module, so that its offset gives no address away.
pub(super) fn places(
    programs: &mut Programs,
    names: &Names,
    modules: &[Module],
    targets: &[u64],
) -> Vec<Place> {
    let mut places: Vec<_> = targets
        .iter()
        .map(|&target| {
            let view = View {
                memory: programs,
                names,
            };
            in_module(view, modules, target).unwrap_or_else(|| Place {
                symbol: "_stext".into(),
                start: names
                    .get("_stext")
                    .map_or(target, |&start| start.min(target)),
                module: None,
            })
        })
        .collect();
    let end = names.get("_end").copied().unwrap_or(u64::MAX);
    let mut in_kernel: Vec<_> = places.iter_mut().zip(targets).collect();
    in_kernel.retain_mut(|(place, target)| {
        if place.module.is_none() && **target >= end {
            (place.symbol, place.start) = ("unknown".into(), **target);
        }
        place.module.is_none() && **target < end
    });
    if let Some(last) = in_kernel.iter().map(|(_, target)| **target).max() {
        let _ = programs.symbols(|address, name| {
            for (place, target) in &mut in_kernel {
                place.consider(**target, address, name);
            }
            address <= last
        });
    }
    places
}

fn in_module(view: View<'_>, modules: &[Module], target: u64) -> Option<Place> {
    let (module, range) = modules.iter().find_map(|module| {
        let mut ranges = [&module.code].into_iter().chain(&module.read_only);
        Some((module, ranges.find(|range| range.contains(&target))?))
    })?;
    let mut place = Place {
        symbol: "_start".into(),
        start: range.start,
        module: Some(module.name.clone()),
    };
    let _ = module.symbols(view, |address, name| place.consider(target, address, name));
    Some(place)
}
