//! Kprobes, which can be at almost any instruction, and so are taken out of a copy of the code.

use super::{
    report::{Blind, Seen},
    view::{View, number, relative},
    x86::{BREAKPOINT, JUMP},
};

const BUCKETS: u64 = 64;
/// `KPROBE_FLAG_GONE`: its module has been unloaded, and another may be there now.
const GONE: u32 = 1;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Kprobe {
    pub(super) address: u64,
    /// The first byte is the one under the breakpoint. The rest are those under a jump.
    pub(super) original: [u8; 5],
    /// Where that jump leads. Of a probe that cannot have one, this is whatever follows it in memory.
    pub(super) detour: u64,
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
    let rest = view.field(outer, "optimized_kprobe.optinsn.copied_insn");
    let [b, c, d, e] = rest.unwrap_or([0; 4]);
    Ok(Some(Kprobe {
        address: view.field(probe, "kprobe.addr")?,
        original: [view.field(probe, "kprobe.opcode")?, b, c, d, e],
        detour: (view.field(outer, "optimized_kprobe.optinsn.insn")).unwrap_or(0),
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
        let target = relative(probe.address.wrapping_add(5), number(rest, 1));
        match rest {
            [first @ BREAKPOINT, ..] => *first = probe.original[0],
            [JUMP, _, _, _, _, ..] if target == probe.detour => {
                rest[..5].copy_from_slice(&probe.original);
            }
            _ => {}
        }
    }
}
