//! A kernel's memory for tests: one stretch, in which structures have made-up layouts.

use std::{cell::RefCell, ops::Range};

use bytemuck::Pod;

use crate::watch::{
    fingerprint::{BLOCK, Key},
    report::{Blind, Seen},
    view::{Memory, Names, PATCH_LOCKS, View},
};

pub(super) const BASE: u64 = 0xffff_ffff_8100_0000;
/// It does not end with a row.
pub(super) const CODE: Range<u64> = BASE..BASE + 2 * BLOCK as u64 + 1000;
/// Zeros follow the code, for the symbols and then for a test's own structures.
const SYMBOLS: u64 = BASE + 0x1_0000;
pub(super) const HEAP: u64 = BASE + 0x2_0000;

const FIELDS: &str = "mutex.owner=0 static_key.enabled=0 static_call_key.func=0 dyn_ftrace.ip=0 \
    dyn_ftrace.flags=8 FTRACE_FL_ENABLED=1 FTRACE_FL_DIRECT=2 bpf_ksym.lnode=0 bpf_ksym.start=16 \
    bpf_ksym.end=24 kprobe.hlist=0 kprobe.addr=16 kprobe.opcode=24 kprobe.flags=28 \
    kprobe.pre_handler=32 optimized_kprobe.kp=0 optimized_kprobe.optinsn.insn=40 \
    optimized_kprobe.optinsn.copied_insn=48 module.list=0 module.mkobj.mod=16 module.state=24 \
    module.mkobj.kobj.sd=32 module.core_layout.base=40 module.core_layout.text_size=48 \
    module.core_layout.ro_after_init_size=52 module.init_layout.base=56 \
    module.init_layout.text_size=64 module.name=72 MODULE_STATE_LIVE=0 task_struct.tasks=0 \
    task_struct.children=16 task_struct.sibling=32 task_struct.tgid=48 task_struct.exit_state=52 \
    task_struct.start_time=56 task_struct.comm=64 ftrace_ops.next=0 ftrace_ops.func=8 \
    ftrace_ops.trampoline=16 ftrace_ops.trampoline_size=24";
const VARIABLES: &str =
    "modules bpf_kallsyms init_task ftrace_ops_list ftrace_list_end ftrace_enabled kprobe_table";

pub(crate) fn noise(length: usize) -> Vec<u8> {
    let byte = |index| (binauth_common::mix(1, index as u64, 0x9e37_79b9_7f4a_7c15) >> 24) as u8;
    (0..length).map(byte).collect()
}

pub(in crate::watch) fn key() -> Key {
    bytemuck::pod_read_unaligned(&noise(size_of::<Key>()))
}

pub(super) struct Fake {
    bytes: RefCell<Vec<u8>>,
    names: Names,
    /// What the kernel writes when it is next waited for.
    pub(super) pending: RefCell<Vec<(u64, Vec<u8>)>>,
}

impl Fake {
    pub(super) fn new() -> Self {
        let mut bytes = noise((CODE.end - BASE) as usize);
        bytes.resize(0x3_0000, 0);
        let fields = FIELDS.split(' ').filter_map(|field| field.split_once('='));
        let fields = fields.map(|(name, value)| (name, value.parse().unwrap()));
        let variables = VARIABLES.split(' ').chain(PATCH_LOCKS);
        let names = fields
            .chain(variables.zip((SYMBOLS..).step_by(1024)))
            .chain([("_stext", CODE.start), ("_etext", CODE.end)])
            .chain([
                ("ftrace_caller", BASE + 64),
                ("__static_call_return0", BASE + 128),
            ]);
        let fake = Self {
            bytes: bytes.into(),
            names: names.map(|(name, value)| (name.into(), value)).collect(),
            pending: RefCell::default(),
        };
        for list in ["modules", "bpf_kallsyms", "init_task"] {
            fake.link(fake.at(list), &[]);
        }
        fake.set(fake.at("ftrace_ops_list"), fake.at("ftrace_list_end"));
        fake.set(fake.at("ftrace_enabled"), 1u32);
        fake
    }

    pub(super) fn view(&self) -> View<'_> {
        let (memory, names) = (self, &self.names);
        View { memory, names }
    }

    pub(super) fn at(&self, symbol: &str) -> u64 {
        self.names[symbol]
    }

    pub(super) fn write(&self, address: u64, bytes: &[u8]) {
        self.bytes.borrow_mut()[(address - BASE) as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    pub(super) fn set(&self, address: u64, value: impl Pod) {
        self.write(address, bytemuck::bytes_of(&value));
    }

    /// Makes a circular list.
    pub(super) fn link(&self, head: u64, links: &[u64]) {
        for pair in [&[head], links, &[head]].concat().windows(2) {
            self.set(pair[0], pair[1]);
            self.set(pair[1] + 8, pair[0]);
        }
    }
}

impl Memory for Fake {
    fn read(&self, address: u64, into: &mut [u8]) -> Seen<()> {
        let bytes = self.bytes.borrow();
        let rest = bytes.get(address.wrapping_sub(BASE) as usize..);
        let part = rest.and_then(|rest| rest.get(..into.len()));
        into.copy_from_slice(part.ok_or(Blind::Unreadable)?);
        Ok(())
    }

    fn wait(&self) {
        (self.pending.take().iter()).for_each(|(address, bytes)| self.write(*address, bytes));
    }
}
