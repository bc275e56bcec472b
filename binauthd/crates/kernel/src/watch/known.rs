//! The code to which a patch may lead.

use std::ops::Range;

use super::{
    modules::{self, Module},
    report::{Blind, Seen},
    view::View,
};

#[derive(Default)]
pub(super) struct KnownCode {
    pub(super) kernel: Range<u64>,
    pub(super) modules: Vec<Range<u64>>,
    /// The trampolines of ftrace and BPF, and BPF programs.
    pub(super) generated: Vec<Range<u64>>,
    /// The function that each user of ftrace has it call.
    pub(super) tracers: Vec<u64>,
    /// The `ftrace_ops` of each.
    pub(super) ftrace_users: Vec<u64>,
}

impl KnownCode {
    pub(super) fn read(view: View<'_>) -> Seen<Self> {
        let mut known = Self {
            kernel: view.get("_stext")?..view.get("_etext")?,
            ..Self::default()
        };
        for address in modules::listed(view)? {
            let module = Module::at(view, address)?.into_iter();
            (known.modules).extend(module.flat_map(|it| [it.code, it.init_code]));
        }
        let (start, end) = (view.get("bpf_ksym.start")?, view.get("bpf_ksym.end")?);
        for symbol in view.list(view.get("bpf_kallsyms")?, "bpf_ksym.lnode")? {
            let symbol = view.copy(symbol, &[start, end])?;
            known.generated.push(symbol.at(start)..symbol.at(end));
        }
        let (mut user, last) = (
            view.variable("ftrace_ops_list")?,
            view.get("ftrace_list_end")?,
        );
        for _ in 0..1 << 16 {
            if user == last {
                return Ok(known);
            }
            let start: u64 = view.field(user, "ftrace_ops.trampoline")?;
            let size: u64 = view.field(user, "ftrace_ops.trampoline_size")?;
            if start != 0 {
                (known.generated).push(start..start.saturating_add(size.max(1)));
            }
            known.tracers.push(view.field(user, "ftrace_ops.func")?);
            known.ftrace_users.push(user);
            user = view.field(user, "ftrace_ops.next")?;
        }
        Err(Blind::Busy)
    }

    pub(super) fn is_generated(&self, address: u64) -> bool {
        self.generated.iter().any(|code| code.contains(&address))
    }

    pub(super) fn contains(&self, address: u64) -> bool {
        self.kernel.contains(&address)
            || self.modules.iter().any(|code| code.contains(&address))
            || self.is_generated(address)
    }
}
