//! Kprobes, which can be at almost any instruction, and so are taken out of a copy of the code.

use super::{
    isa::{self, Displaced},
    report::{Blind, Seen},
    view::View,
};

const BUCKETS: u64 = 64;
/// `KPROBE_FLAG_GONE`: its module has been unloaded, and another may be there now.
const GONE: u32 = 1;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Kprobe {
    pub(super) address: u64,
    displaced: Displaced,
    pub(super) handler: u64,
}

pub(super) fn read(view: View<'_>) -> Seen<Vec<Kprobe>> {
    let (table, link) = (view.get("kprobe_table")?, view.get("kprobe.hlist")?);
    let mut probes = Vec::new();
    for (index, first) in (0..).zip(view.values::<u64>(table, BUCKETS)?) {
        let (mut node, mut referrer) = (first, table + 8 * index);
        while node != 0 {
            let [next, back] = view.value::<[u64; 2]>(node)?;
            if back != referrer || probes.len() > 1 << 18 {
                return Err(Blind::Busy);
            }
            probes.extend(read_one(view, node.wrapping_sub(link))?);
            (node, referrer) = (next, node);
        }
    }
    probes.sort_by_key(|probe| probe.address);
    Ok(probes)
}

fn read_one(view: View<'_>, probe: u64) -> Seen<Option<Kprobe>> {
    if view.field::<u32>(probe, "kprobe.flags")? & GONE != 0 {
        return Ok(None);
    }
    let outer = probe.wrapping_sub(view.get("optimized_kprobe.kp").unwrap_or(0));
    // The opcode is what a breakpoint covers. A jump covers four bytes more.
    let [a, b, c, d] = view.field(probe, "kprobe.opcode")?;
    let rest = view.field(outer, "optimized_kprobe.optinsn.copied_insn");
    let [b, c, d, e] = rest.unwrap_or([b, c, d, 0]);
    Ok(Some(Kprobe {
        address: view.field(probe, "kprobe.addr")?,
        displaced: Displaced {
            original: [a, b, c, d, e],
            detour: (view.field(outer, "optimized_kprobe.optinsn.insn")).unwrap_or(0),
        },
        handler: view.field(probe, "kprobe.pre_handler")?,
    }))
}

/// Puts back what the probes have replaced in `code`, which is from `start`.
pub(super) fn undo(probes: &[Kprobe], start: u64, code: &mut [u8]) {
    let first = probes.partition_point(|probe| probe.address < start);
    for probe in &probes[first..] {
        let offset = (probe.address - start) as usize;
        let Some(rest) = code.get_mut(offset..) else {
            return;
        };
        isa::undo_probe(&probe.displaced, probe.address, rest);
    }
}
