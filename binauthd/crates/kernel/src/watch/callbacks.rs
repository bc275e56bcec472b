//! The pointers through which the kernel calls security modules, tracers and kprobes.

use super::{
    known::KnownCode,
    kprobes,
    report::{Blind, Examined, Kind, Seen, Suspicion},
    view::{View, number},
};

const UNKNOWN_TARGET: &str = "leads outside known code";

/// Returns the size of the table of hooks as well.
pub(super) fn of_security_modules(view: View<'_>) -> Seen<Examined> {
    match view.get("static_calls_table") {
        Ok(table) => static_calls(view, table),
        Err(_) => lists(view, view.get("security_hook_heads")?),
    }
}

/// Security modules are built in.
fn objection(view: View<'_>, function: u64) -> Seen<Option<&'static str>> {
    let is_built_in = (view.get("_stext")?..view.get("_etext")?).contains(&function);
    Ok((!is_built_in).then_some(UNKNOWN_TARGET))
}

/// From Linux 6.12 a hook is a static call behind a static key. Both are writable, and the table
/// that says what they should be is not.
fn static_calls(view: View<'_>, table: u64) -> Seen<Examined> {
    let size = view.get("size of lsm_static_calls_table")?;
    let (slots, mut suspicions) = (view.values::<u8>(table, size)?, Vec::new());
    for slot in slots.chunks_exact(view.get("size of lsm_static_call")?.max(1) as usize) {
        let pointer = |name| Ok(number::<u64>(slot, view.get(name)?));
        let (entry, key) = (
            pointer("lsm_static_call.hl")?,
            pointer("lsm_static_call.key")?,
        );
        if entry == 0 {
            continue;
        }
        let function = view.field(key, "static_call_key.func")?;
        let is_active =
            view.field::<i32>(pointer("lsm_static_call.active")?, "static_key.enabled")? != 0;
        let detail = if !is_active || function == 0 {
            Some("is gone")
        } else if function != view.field::<u64>(entry, "security_hook_list.hook")? {
            objection(view, function)?.or(Some("leads to another function"))
        } else {
            objection(view, function)?
        };
        suspicions.extend(detail.map(|it| Suspicion::at(Kind::SecurityHook, key, it, function)));
    }
    Ok((size, suspicions))
}

/// Before that, the lists are read-only data, whose comparison finds an entry that is gone.
fn lists(view: View<'_>, heads: u64) -> Seen<Examined> {
    if !(view.get("__start_rodata")?..view.get("__end_rodata")?).contains(&heads) {
        return Err(Blind::because("this kernel's lists of hooks may change"));
    }
    let (size, mut suspicions) = (view.get("size of security_hook_heads")?, Vec::new());
    let (link, hook) = (
        view.get("security_hook_list.list")?,
        view.get("security_hook_list.hook")?,
    );
    for mut node in view.values::<u64>(heads, size / 8)? {
        for _ in 0..64 {
            if node == 0 {
                break;
            }
            let address = node.wrapping_sub(link);
            let entry = view.copy(address, &[link, hook])?;
            suspicions.extend(objection(view, entry.at(hook))?.map(|detail| {
                Suspicion::at(
                    Kind::SecurityHook,
                    address.wrapping_add(hook),
                    detail,
                    entry.at(hook),
                )
            }));
            node = entry.at(link);
        }
    }
    Ok((size, suspicions))
}

/// A rootkit may let the kernel do the patching, and keep its code out of sight.
pub(super) fn of_tracers(view: View<'_>) -> Seen<Vec<Suspicion>> {
    let list = view.get("ftrace_ops_list")?;
    let strays = view.at_rest(|| {
        let (probes, known) = (kprobes::read(view)?, KnownCode::read(view)?);
        let tracers = known.tracers.iter().map(|&function| (list, function));
        let strays: Vec<_> = tracers
            .chain(probes.iter().map(|probe| (probe.address, probe.handler)))
            .filter(|&(_, function)| function != 0 && !known.contains(function))
            .map(|(at, function)| Suspicion::at(Kind::PatchSite, at, UNKNOWN_TARGET, function))
            .collect();
        Ok((!strays.is_empty()).then_some(strays))
    })?;
    Ok(strays.unwrap_or_default())
}
