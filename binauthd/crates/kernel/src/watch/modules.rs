//! Loaded modules as the kernel describes them, and the search for those that hide.

use std::{collections::BTreeSet, io, ops::Range, path::Path};

use super::{
    report::{Blind, Kind, Seen, Subject, Suspicion},
    view::{MAX_ITEMS, View, number, string},
};

pub(super) const NAME_LEN: usize = 56;
pub(super) const SYSFS: &str = "/sys/module";

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Module {
    pub(super) address: u64,
    pub(super) name: String,
    /// That of its directory in sysfs, or 0. A module that is loaded again may get the same
    /// address, but never the same ID.
    pub(super) id: u64,
    /// It has started, and is not being unloaded.
    pub(super) is_live: bool,
    pub(super) is_starting: bool,
    pub(super) is_livepatch: bool,
    pub(super) code: Range<u64>,
    pub(super) init_code: Range<u64>,
    pub(super) read_only: [Range<u64>; 2],
}

fn span(start: u64, size: u32) -> Range<u64> {
    start..start.saturating_add(size.into())
}

/// Code, code for the start only, and the two kinds of read-only data.
fn ranges(view: View<'_>, module: u64) -> Seen<[Range<u64>; 4]> {
    if let Ok(parts) = view.get("module.mem") {
        let part = |kind| {
            let offset = parts + view.get(kind)? * view.get("size of module_memory")?;
            let field = |name| Ok(offset + view.get(name)?);
            let (base, size) = (field("module_memory.base")?, field("module_memory.size")?);
            let part = view.copy(module, &[base, size])?;
            Ok(span(part.at(base), part.at(size)))
        };
        return Ok([
            part("MOD_TEXT")?,
            part("MOD_INIT_TEXT")?,
            part("MOD_RODATA")?,
            part("MOD_RO_AFTER_INIT")?,
        ]);
    }
    let up_to = |base, size| Ok(span(view.field(module, base)?, view.field(module, size)?));
    let core = "module.core_layout.base";
    let code = up_to(core, "module.core_layout.text_size")?;
    let read_only = code.end..up_to(core, "module.core_layout.ro_after_init_size")?.end;
    let init = up_to("module.init_layout.base", "module.init_layout.text_size")?;
    Ok([code, init, read_only, 0..0])
}

impl Module {
    /// None if no module is there, or none yet.
    pub(super) fn at(view: View<'_>, address: u64) -> Seen<Option<Self>> {
        match Self::read(view, address) {
            Err(Blind::Unreadable) => Ok(None),
            module => module,
        }
    }

    fn read(view: View<'_>, address: u64) -> Seen<Option<Self>> {
        // A module's file says that it is live. Only a loaded one points to itself.
        if view.field::<u64>(address, "module.mkobj.mod")? != address {
            return Ok(None);
        }
        let [code, init_code, constants, set_once] = ranges(view, address)?;
        let id = match view.field(address, "module.mkobj.kobj.sd")? {
            0 => 0,
            node => view.field(node, "kernfs_node.id").unwrap_or(0),
        };
        let name = view.field::<[u8; NAME_LEN]>(address, "module.name")?;
        let is_livepatch = view.has("module.klp") && view.field::<u8>(address, "module.klp")? != 0;
        // Last, so that a module that is live was so while the rest was read.
        let state = view.field::<u32>(address, "module.state")?.into();
        let is_live = view.get("MODULE_STATE_LIVE")? == state;
        Ok(Some(Self {
            address,
            name: string(&name),
            id,
            is_live,
            is_starting: view.is("MODULE_STATE_COMING", state) || is_live && !init_code.is_empty(),
            is_livepatch,
            code,
            init_code,
            read_only: [constants, set_once],
        }))
    }

    pub(super) fn is_unchanged(&self, view: View<'_>) -> Seen<bool> {
        Ok(Self::at(view, self.address)?.as_ref() == Some(self))
    }

    /// Gives each symbol's address and name.
    pub(super) fn symbols(&self, view: View<'_>, mut take: impl FnMut(u64, &[u8])) -> Seen<()> {
        const MAX_NAME: u64 = 512;
        let count: u32 = view.field(self.address, "module.core_kallsyms.num_symtab")?;
        let table = view.field(self.address, "module.core_kallsyms.symtab")?;
        let symbols = view.values::<[u8; size_of::<libc::Elf64_Sym>()]>(table, count.into())?;
        let name_of = |symbol: &[u8]| u64::from(number::<u32>(symbol, 0));
        let last = symbols.iter().map(|it| name_of(it)).max().unwrap_or(0);
        let strings: u64 = view.field(self.address, "module.core_kallsyms.strtab")?;
        let mut names = view.values::<u8>(strings, last)?;
        // The last name may end with the module's memory.
        let rest = (last..last + MAX_NAME).map(|at| view.value::<u8>(strings.wrapping_add(at)));
        names.extend(rest.map_while(|byte| byte.ok().filter(|&byte| byte != 0)));
        for symbol in &symbols {
            let rest = names.get(name_of(symbol) as usize..).unwrap_or_default();
            let name = rest.split(|&byte| byte == 0).next().unwrap_or_default();
            take(number(symbol, 8), name);
        }
        Ok(())
    }
}

pub(super) fn listed(view: View<'_>) -> Seen<Vec<u64>> {
    view.list(view.get("modules")?, "module.list")
}

/// Those that the kernel finds by address. It may be rebalancing the tree, which loses a few.
pub(super) fn in_tree(view: View<'_>) -> Seen<BTreeSet<u64>> {
    let (left, right) = (view.get("rb_node.rb_left")?, view.get("rb_node.rb_right")?);
    let to_module = (view.get("mod_tree_node.mod")?).wrapping_sub(view.get("mod_tree_node.node")?);
    let root = view.field(view.get("mod_tree")?, "mod_tree_root.root.tree")?;
    let (mut pending, mut modules) = (vec![(root, 0)], BTreeSet::new());
    for _ in 0..MAX_ITEMS >> 6 {
        let Some((node, parent)) = pending.pop() else {
            break;
        };
        // A node starts with its parent, and its colour in the low bits.
        let links = (node != 0).then(|| view.copy(node, &[0, left, right]).ok());
        if let Some(links) = links.flatten().filter(|it| it.at::<u64>(0) & !3 == parent) {
            pending.extend([(links.at(left), node), (links.at(right), node)]);
            modules.extend(view.value::<u64>(node.wrapping_add(to_module)));
        }
    }
    Ok(modules)
}

/// `was_listed` is from a walk of the list that may have come before the module.
pub(super) fn hidden(
    view: View<'_>,
    module: &Module,
    was_listed: bool,
    sysfs: &Path,
) -> Seen<Option<Suspicion>> {
    if !module.is_live {
        return Ok(None);
    }
    let state = sysfs.join(&module.name).join("initstate").metadata();
    let detail = if !was_listed && !listed(view)?.contains(&module.address) {
        "is in memory, and missing from the list of modules"
    } else if state.is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
        "is in memory, and missing from sysfs"
    } else {
        return Ok(None);
    };
    Ok(module.is_unchanged(view)?.then(|| Suspicion {
        subject: Subject::Module(module.name.clone()),
        ..Suspicion::at(Kind::HiddenModule, module.address, detail, module.id)
    }))
}
