//! Reads the kernel through /proc/kcore and its BTF, and has the host write to it.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::Path,
    sync::LazyLock,
};

use guest_tests::{WRITE_MEMORY, WRITTEN};

use crate::support::*;

static SYMBOLS: LazyLock<String> = LazyLock::new(|| fs::read_to_string("/proc/kallsyms").unwrap());
static BTF: LazyLock<Vec<u8>> = LazyLock::new(|| fs::read("/sys/kernel/btf/vmlinux").unwrap());

/// Knows the modules that were loaded at the first call.
pub(super) fn try_symbol(name: &str) -> Option<u64> {
    let ends = ['\n', '\t'].map(|end| format!(" {name}{end}"));
    let at = ends.iter().find_map(|end| SYMBOLS.find(end))?;
    u64::from_str_radix(&SYMBOLS[at - 18..at - 2], 16).ok()
}

pub(super) fn symbol(name: &str) -> u64 {
    try_symbol(name).unwrap_or_else(|| panic!("no symbol {name}"))
}

/// The offset of a structure's own member.
pub(super) fn offset(structure: &str, member: &str) -> u64 {
    let btf = &BTF[..];
    let word = |at: usize| u32::from_ne_bytes(btf[at..at + 4].try_into().unwrap()) as usize;
    let (mut at, strings) = (word(4) + word(8), word(4) + word(16));
    let is_named = |at: usize, name: &str| {
        let text = &btf[strings + word(at)..];
        text.starts_with(name.as_bytes()) && text[name.len()] == 0
    };
    while at < strings {
        let (kind, count) = (word(at + 4) >> 24 & 31, word(at + 4) & 0xffff);
        if kind == 4 && is_named(at, structure) {
            let mut members = (1..=count).map(|index| at + 12 * index);
            let found = members.find(|&at| is_named(at, member)).expect(member);
            return (word(found + 8) & 0xff_ffff) as u64 / 8;
        }
        at += match kind {
            1 | 14 | 17 => 16,
            3 => 24,
            6 | 13 => 12 + 8 * count,
            4 | 5 | 15 | 19 => 12 + 12 * count,
            _ => 12,
        };
    }
    panic!("no structure {structure}")
}

pub(super) fn read(address: u64, length: usize) -> Vec<u8> {
    let core = File::open("/proc/kcore").unwrap();
    let at = |position, length| {
        let mut bytes = vec![0; length];
        core.read_exact_at(&mut bytes, position).unwrap();
        bytes
    };
    let word = |position| u64::from_ne_bytes(at(position, 8).try_into().unwrap());
    let mut segments = (0..word(56) & 0xffff).map(|index| word(32) + 56 * index);
    let segment = segments.find(|it| address.wrapping_sub(word(it + 16)) < word(it + 32));
    let segment = segment.unwrap();
    at(word(segment + 8) + (address - word(segment + 16)), length)
}

pub(super) fn pointer(address: u64) -> u64 {
    u64::from_ne_bytes(read(address, 8).try_into().unwrap())
}

pub(super) type Write = (u64, Vec<u8>);

pub(super) fn write(writes: &[Write]) {
    let words = writes.iter().map(|(address, bytes)| {
        let bytes: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{address:x}={bytes} ")
    });
    ask_the_host(&words.collect::<String>());
}

pub(super) fn ask_the_host(words: &str) {
    let done = Path::new("/share").join(WRITTEN);
    println!("\n{WRITE_MEMORY}{words}");
    wait_until("the host has written", || fs::remove_file(&done).is_ok());
}

/// Changes that are taken back when this is dropped.
#[must_use]
pub(super) struct Changed(Vec<Write>);

pub(super) fn changed(writes: &[Write]) -> Changed {
    let originals = writes.iter().map(|(at, new)| (*at, read(*at, new.len())));
    let undo = Changed(originals.collect());
    write(writes);
    undo
}

impl Drop for Changed {
    fn drop(&mut self) {
        write(&self.0);
    }
}

pub(super) fn flipped(address: u64) -> Write {
    (address, vec![!read(address, 1)[0]])
}

pub(super) fn set_to(address: u64, value: u64) -> Write {
    (address, value.to_ne_bytes().into())
}

/// Has an item's neighbours in a list point to each other.
pub(super) fn unlinked(link: u64) -> [Write; 2] {
    let (next, previous) = (pointer(link), pointer(link + 8));
    [set_to(previous, next), set_to(next + 8, previous)]
}

/// The structure of a recent process.
pub(super) fn task(pid: u32) -> u64 {
    let (links, id) = (offset("task_struct", "tasks"), offset("task_struct", "pid"));
    let newest_first = std::iter::successors(Some(symbol("init_task")), |task| {
        Some(pointer(task + links + 8) - links)
    });
    let is_it = |task: &u64| read(task + id, 4) == pid.to_ne_bytes();
    newest_first.take(1000).find(is_it).unwrap()
}
