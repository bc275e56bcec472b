//! The maps that hold state. The daemon sets the sizes that are 1 here. The seal knows them by their names.

use aya_ebpf::{
    bindings::{BPF_F_MMAPABLE, BPF_F_NO_PREALLOC},
    macros::map,
    maps::{Array, HashMap, LruHashMap, PerCpuArray, RingBuf},
};
use binauth_common::{
    cache::{Entry, InodeKey, SLOT_BITS, Slot, Usage},
    container::{Binding, Content, Question},
    filesystem::Image,
    install::{self, Authorship, FileKey, Installer, MAX_INSTALLERS, MAX_WRITTEN},
    location::Location,
    profile::{MAX_BINDINGS, Pattern, Profile},
    request::Request,
    rules::{Filesystem, Lifetime, Place, Rule},
    state::{Counters, word},
};

// The policy: each set of programs has its own.

#[map(name = "binauth_places")]
pub static PLACES: HashMap<Location, Place> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

#[map(name = "binauth_rules")]
pub static RULES: HashMap<Rule, Lifetime> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

#[map(name = "binauth_trusted")]
pub static FILESYSTEMS: HashMap<u32, Filesystem> =
    HashMap::with_max_entries(16384, BPF_F_NO_PREALLOC);

#[map(name = "binauth_state")]
pub static STATE: Array<[u64; word::COUNT]> = Array::with_max_entries(1, BPF_F_MMAPABLE);

#[map(name = "binauth_cgroups")]
pub static BINDINGS: HashMap<Pattern, Profile> =
    HashMap::with_max_entries(MAX_BINDINGS, BPF_F_NO_PREALLOC);

pub const RECENT: u32 = 4096;

/// The profiles of recent cgroups. Each word holds what it is about, so it cannot tear.
#[map(name = "binauth_bound")]
pub static BOUND: Array<u64> = Array::with_max_entries(RECENT, 0);

/// Likewise the marks of recent threads and programs.
#[map(name = "binauth_marked")]
pub static MARKED: Array<u64> = Array::with_max_entries(RECENT, 0);

pub const SEEN_BITS: u32 = 16;

/// The uses that have been reported today. One that loses its word is reported again.
#[map(name = "binauth_seen")]
pub static SEEN: Array<u64> = Array::with_max_entries(1 << SEEN_BITS, 0);

// The cache: handed from one set of programs to the next, because it holds the write guards.

/// Preallocated, so that memory pressure refuses nothing. Not LRU, which would drop guards.
#[map(name = "binauth_cache")]
pub static CACHE: HashMap<InodeKey, Entry> = HashMap::with_max_entries(1, 0);

#[map(name = "binauth_slots")]
pub static SLOTS: Array<Slot> = Array::with_max_entries(1 << SLOT_BITS, 0);

#[map(name = "binauth_usage")]
pub static USAGE: Array<Usage> = Array::with_max_entries(1, 0);

// Installers: shared by all sets of programs, so that an installation outlasts a restart.

#[map(name = "binauth_install")]
pub static INSTALLS: Array<u64> = Array::with_max_entries(install::word::LEN, 0);

#[map(name = "binauth_authors")]
pub static INSTALLERS: HashMap<u32, Installer> = HashMap::with_max_entries(MAX_INSTALLERS, 0);

#[map(name = "binauth_written")]
pub static WRITTEN: HashMap<FileKey, Authorship> =
    HashMap::with_max_entries(MAX_WRITTEN, BPF_F_NO_PREALLOC);

/// When systemd last started a process in a cgroup.
#[map(name = "binauth_started")]
pub static STARTED: LruHashMap<u64, u64> = LruHashMap::with_max_entries(4096, 0);

pub const TRACE_BYTES: u64 = 1 << 21;

#[map(name = "binauth_traces")]
pub static TRACES: RingBuf = RingBuf::with_byte_size(TRACE_BYTES as u32, 0);

// Containers: shared by all sets of programs.

#[map(name = "binauth_overlay")]
pub static OVERLAYS: HashMap<u64, Binding> = HashMap::with_max_entries(32768, BPF_F_NO_PREALLOC);

#[map(name = "binauth_copies")]
pub static COPIES: LruHashMap<Content, u64> = LruHashMap::with_max_entries(8192, 0);

#[map(name = "binauth_asked")]
pub static QUESTIONS: HashMap<u64, Question> = HashMap::with_max_entries(16384, BPF_F_NO_PREALLOC);

/// Only wakes the daemon. The questions are in a map, so that they outlast it.
#[map(name = "binauth_bell")]
pub static DOORBELL: RingBuf = RingBuf::with_byte_size(1 << 16, 0);

/// The boot time until which a daemon has promised to answer.
#[map(name = "binauth_listens")]
pub static LISTENING: Array<u64> = Array::with_max_entries(1, 0);

// The way to and from the daemon: shared by all sets of programs.

pub const RING_BYTES: u64 = 1 << 20;

#[map(name = "binauth_events")]
pub static EVENTS: RingBuf = RingBuf::with_byte_size(RING_BYTES as u32, 0);

/// For what is allowed, which must never take the room of a refusal.
#[map(name = "binauth_runs")]
pub static RUNS: RingBuf = RingBuf::with_byte_size(RING_BYTES as u32, 0);

#[map(name = "binauth_counts")]
pub static COUNTERS: PerCpuArray<Counters> = PerCpuArray::with_max_entries(1, 0);

/// Nonzero once the kernel is to take no more code. It stays so until the next boot.
#[map(name = "binauth_locked")]
pub static LOCKED: Array<u64> = Array::with_max_entries(1, 0);

#[map(name = "binauth_images")]
pub static IMAGES: HashMap<u32, Image> = HashMap::with_max_entries(4096, BPF_F_NO_PREALLOC);

#[map(name = "binauth_request")]
pub static REQUESTS: HashMap<u32, Request> = HashMap::with_max_entries(256, 0);
