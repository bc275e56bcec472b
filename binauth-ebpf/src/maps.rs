//! The maps. The daemon sets the sizes that are 1 here.

use aya_ebpf::{
    bindings::{BPF_F_MMAPABLE, BPF_F_NO_PREALLOC},
    macros::map,
    maps::{Array, HashMap, PerCpuArray, RingBuf},
};
use binauth_common::{
    cache::{Entry, InodeKey, SLOT_BITS, Slot, Usage},
    location::Location,
    request::Request,
    rules::{Filesystem, Lifetime, Place, Rule},
    state::{Counters, word},
};

// The policy: each set of programs has its own.

#[map]
pub static PLACES: HashMap<Location, Place> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

#[map]
pub static RULES: HashMap<Rule, Lifetime> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

#[map]
pub static FILESYSTEMS: HashMap<u32, Filesystem> =
    HashMap::with_max_entries(16384, BPF_F_NO_PREALLOC);

#[map]
pub static STATE: Array<[u64; word::COUNT]> = Array::with_max_entries(1, BPF_F_MMAPABLE);

// The cache: handed from one set of programs to the next, because it holds the write guards.

/// Preallocated, so that memory pressure refuses nothing. Not LRU, which would drop guards.
#[map]
pub static CACHE: HashMap<InodeKey, Entry> = HashMap::with_max_entries(1, 0);

#[map]
pub static SLOTS: Array<Slot> = Array::with_max_entries(1 << SLOT_BITS, 0);

#[map]
pub static USAGE: Array<Usage> = Array::with_max_entries(1, 0);

// The way to and from the daemon: shared by all sets of programs.

#[map]
pub static EVENTS: RingBuf = RingBuf::with_byte_size(crate::report::RING_BYTES as u32, 0);

#[map]
pub static COUNTERS: PerCpuArray<Counters> = PerCpuArray::with_max_entries(1, 0);

#[map]
pub static REQUESTS: HashMap<u32, Request> = HashMap::with_max_entries(256, 0);
