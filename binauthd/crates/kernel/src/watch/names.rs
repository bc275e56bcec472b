//! What the watch needs to know of a kernel's types and symbols.

use std::collections::{HashMap, HashSet};

use binauth_common::watch::Offsets;

use super::view::{Names, PATCH_LOCKS};
use crate::{btf::Btf, groups, layout::look_up};

const IN_BTF: &str = "\
    mutex.owner, mutex.rtmutex.owner, static_key.enabled, static_call_key.func, \
    ftrace_page.next, ftrace_page.records, ftrace_page.index, dyn_ftrace.ip, dyn_ftrace.flags, \
    size of dyn_ftrace, FTRACE_FL_ENABLED, FTRACE_FL_DIRECT, ftrace_ops.next, ftrace_ops.func, \
    ftrace_ops.trampoline, ftrace_ops.trampoline_size, bpf_ksym.lnode, bpf_ksym.start, bpf_ksym.end, \
    kprobe.hlist, kprobe.addr, kprobe.opcode, kprobe.flags, kprobe.pre_handler, optimized_kprobe.kp, \
    optimized_kprobe.optinsn.insn, optimized_kprobe.optinsn.copied_insn, \
    smp_alt_module.next, smp_alt_module.locks, smp_alt_module.locks_end, \
    size of module, module.list, module.state, MODULE_STATE_LIVE, MODULE_STATE_COMING, module.mkobj.mod, \
    module.mkobj.kobj.sd, kernfs_node.id, module.klp, module.jump_entries, module.num_jump_entries, \
    module.static_call_sites, module.num_static_call_sites, module.core_kallsyms.symtab, \
    module.core_kallsyms.num_symtab, module.core_kallsyms.strtab, \
    module.mem, size of module_memory, module_memory.base, module_memory.size, MOD_TEXT, MOD_RODATA, \
    MOD_RO_AFTER_INIT, MOD_INIT_TEXT, module.core_layout.base, module.core_layout.text_size, \
    module.core_layout.ro_after_init_size, module.init_layout.base, module.init_layout.text_size, \
    mod_tree_root.root.tree, mod_tree_node.mod, mod_tree_node.node, rb_node.rb_left, rb_node.rb_right, \
    size of lsm_static_calls_table, size of lsm_static_call, lsm_static_call.key, lsm_static_call.hl, \
    lsm_static_call.active, size of security_hook_heads, security_hook_list.list, security_hook_list.hook, \
    task_struct.tasks, task_struct.children, task_struct.sibling, task_struct.exit_state";

const SYMBOLS: &str = "\
    _stext _etext _end __start_rodata __end_rodata sys_call_table idt_table thunks_initialized \
    __start___jump_table __stop___jump_table __start_static_call_sites __stop_static_call_sites \
    __static_call_return0 __static_call_return __x86_return_thunk x86_return_thunk __WARN_trap \
    __raw_callee_save___native_queued_spin_unlock smp_alt_modules \
    ftrace_pages_start ftrace_ops_list ftrace_list_end ftrace_caller ftrace_regs_caller ftrace_call \
    ftrace_regs_call ftrace_graph_call ftrace_enabled ftrace_disabled bpf_kallsyms kprobe_table \
    ftrace_nop_ops ftrace_list_ops arch_static_call_transform vectors kvm_protected_mode_initialized \
    entry_SYSCALL_64 xen_domain_type __num_online_cpus \
    modules mod_tree init_task static_calls_table security_hook_heads";

/// Starts the names of the functions to which BPF-LSM programs attach.
const HOOK_PREFIX: &str = "bpf_lsm_";

pub(super) fn in_btf(btf: &Btf<'_>) -> Names {
    let names = IN_BTF.split(", ").chain(Offsets::NAMES);
    let found = names.filter_map(|name| Some((name.into(), look_up(btf, name)?.into())));
    found.collect()
}

/// Gathers the symbols of the kernel or of one module that matter to the watch.
pub(super) struct Gatherer {
    wanted: HashSet<&'static [u8]>,
    /// None for a name that several symbols have.
    found: HashMap<String, Option<u64>>,
    trampolines: Vec<(Vec<u8>, u64)>,
    keys: HashMap<Vec<u8>, u64>,
    hooks: Vec<(u64, bool)>,
    /// The system-call table, which ends at the next symbol.
    open_table: Option<u64>,
}

/// The symbols that mark patch sites.
#[derive(Default)]
pub(super) struct Landmarks {
    /// Each static call's trampoline, and its key or 0.
    pub(super) trampolines: Vec<(u64, u64)>,
    /// The functions of BPF-LSM, and whether binauth always has a program there.
    pub(super) hooks: Vec<(u64, bool)>,
}

impl Gatherer {
    pub(super) fn new() -> Self {
        let wanted = SYMBOLS.split(' ').chain(PATCH_LOCKS);
        Self {
            wanted: wanted.map(str::as_bytes).collect(),
            found: HashMap::new(),
            trampolines: Vec::new(),
            keys: HashMap::new(),
            hooks: Vec::new(),
            open_table: None,
        }
    }

    pub(super) fn take(&mut self, address: u64, name: &[u8]) {
        if let Some(table) = self.open_table.take_if(|table| *table < address) {
            (self.found).insert("size of sys_call_table".into(), Some(address - table));
        }
        if name == b"sys_call_table" {
            self.open_table = Some(address);
        }
        if let Some(call) = name.strip_prefix(b"__SCT__") {
            self.trampolines.push((call.into(), address));
        } else if let Some(call) = name.strip_prefix(b"__SCK__") {
            self.keys.insert(call.into(), address);
        } else if let Some(hook) = name.strip_prefix(HOOK_PREFIX.as_bytes()) {
            let is_core = groups::CORE.iter().any(|core| core.as_bytes() == hook);
            self.hooks.push((address, is_core));
        } else if !name.starts_with(b"__pfx_") && self.wanted.contains(name) {
            self.found
                .entry(String::from_utf8_lossy(name).into())
                .and_modify(|earlier| *earlier = None)
                .or_insert(Some(address));
        }
    }

    pub(super) fn finish(self) -> (Names, Landmarks) {
        let with_key = |(call, address)| (address, self.keys.get(&call).copied().unwrap_or(0));
        let landmarks = Landmarks {
            trampolines: self.trampolines.into_iter().map(with_key).collect(),
            hooks: self.hooks,
        };
        let found = self.found.into_iter();
        let names = found.filter_map(|(name, address)| Some((name, address?)));
        (names.collect(), landmarks)
    }
}
