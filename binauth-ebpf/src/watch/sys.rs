//! All raw access, and the two programs that are nothing else: the reader and the list of symbols.

use core::{arch::asm, ffi::c_void};

use aya_ebpf::{
    EbpfContext, Global,
    bindings::{BPF_F_MMAPABLE, BPF_F_NO_PREALLOC},
    helpers::generated as bpf,
    macros::map,
    maps::{Array, HashMap, RingBuf},
};
use binauth_common::watch::{COPIED, Chunk, Notice, Offsets, WINDOW, Window};

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[unsafe(no_mangle)]
// SAFETY: it has only numbers.
static OFFSETS: Global<Offsets> = Global::new(unsafe { core::mem::zeroed() });

// The seal knows the maps by their names.

#[map(name = "binauth_window")]
static WINDOWS: Array<Window> = Array::with_max_entries(1, BPF_F_MMAPABLE);

#[map(name = "binauth_notices")]
static NOTICES: RingBuf = RingBuf::with_byte_size(1 << 17, 0);

/// The daemon's alone. No program uses it.
#[map(name = "binauth_kept")]
static KEPT: HashMap<[u64; 2], Chunk> = HashMap::with_max_entries(16384, BPF_F_NO_PREALLOC);

#[inline(always)]
pub fn offset_of(field: impl FnOnce(&Offsets) -> &u32) -> u64 {
    // SAFETY: `Global<T>` is a transparent wrapper of an initialised `T`.
    unsafe { core::ptr::read_volatile(field(&*(&raw const OFFSETS).cast())) }.into()
}

macro_rules! offset {
    ($field:ident) => {
        $crate::sys::offset_of(|offsets| &offsets.$field)
    };
}
pub(crate) use offset;

#[inline(always)]
fn number_at(arguments: *const c_void, index: usize) -> u64 {
    // SAFETY: the verifier knows how many arguments there are.
    let mut number = unsafe { arguments.cast::<u64>().add(index).read_volatile() };
    // SAFETY: touches one register. The swap compiles to nothing, and makes a number of a pointer.
    unsafe { asm!("{0} = le64 {0}", inout(reg) number, options(pure, nomem, nostack)) };
    number
}

#[inline(always)]
pub fn argument(context: &impl EbpfContext, index: usize) -> u64 {
    number_at(context.as_ptr(), index)
}

#[inline(always)]
pub fn read<T: Default>(address: u64) -> Option<T> {
    let mut value = T::default();
    // SAFETY: the helper writes no more than the size, and `T` is a number.
    let result = unsafe {
        bpf::bpf_probe_read_kernel((&raw mut value).cast(), size_of::<T>() as u32, address as _)
    };
    (result == 0).then_some(value)
}

/// Returns how many bytes it wrote, with the NUL.
#[inline(always)]
fn copy_string<const N: usize>(into: &mut [u8; N], address: u64) -> u64 {
    // SAFETY: the helper writes at most `N` bytes.
    unsafe { bpf::bpf_probe_read_kernel_str(into.as_mut_ptr().cast(), N as u32, address as _) as _ }
}

#[inline(always)]
pub fn current_task() -> u64 {
    // SAFETY: takes no argument.
    unsafe { bpf::bpf_get_current_task() }
}

#[inline(always)]
pub fn load(map: &Array<u64>, index: u32) -> u64 {
    map.get_ptr(index)
        // SAFETY: a live and aligned word.
        .map_or(0, |word| unsafe { word.read_volatile() })
}

#[inline(always)]
pub fn store(map: &Array<u64>, index: u32, value: u64) {
    if let Some(word) = map.get_ptr_mut(index) {
        // SAFETY: as in `load`.
        unsafe { word.write_volatile(value) }
    }
}

/// `name` is the address of a string.
#[inline(always)]
pub fn notify(kind: u32, address: u64, name: u64) {
    let Some(mut entry) = NOTICES.reserve::<Notice>(0) else {
        return;
    };
    // SAFETY: it has only numbers, and each field is written below.
    let notice = unsafe { &mut *entry.as_mut_ptr() };
    notice.kind = kind;
    notice.pid = read(current_task() + offset!(task_pid)).unwrap_or(0);
    // SAFETY: takes no argument.
    notice.time = unsafe { bpf::bpf_ktime_get_boot_ns() };
    notice.address = address;
    copy_string(&mut notice.name, name);
    entry.submit(0);
}

/// Is never attached. The daemon runs it with an address, a length and the token.
/// aya's macro would discard the result.
#[unsafe(no_mangle)]
#[unsafe(link_section = "raw_tp")]
extern "C" fn watch_read(context: *const c_void) -> i32 {
    let length = number_at(context, 1);
    let Some(window) = WINDOWS.get_ptr_mut(0) else {
        return 0;
    };
    // SAFETY: the map's value is live, and the length is within it.
    let has_copied = unsafe {
        length <= WINDOW as u64
            && (*window).token == number_at(context, 2)
            && bpf::bpf_probe_read_kernel(window.cast(), length as u32, number_at(context, 0) as _)
                == 0
    };
    if has_copied { COPIED as i32 } else { 0 }
}

/// Writes each symbol's address, name and a NUL. Those of modules come last, and have no name.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/ksym")]
extern "C" fn watch_symbols(context: *const c_void) -> i32 {
    #[repr(C)]
    struct Record(u64, [u8; 128]);
    let symbol = number_at(context, 1);
    let Some(module) = read::<u8>(symbol + offset!(symbol_module)) else {
        return 0;
    };
    let address = read(symbol + offset!(symbol_address)).unwrap_or(0);
    let mut record = core::mem::MaybeUninit::<Record>::uninit();
    // SAFETY: the context starts with a pointer to the iterator's state, and that with its file.
    // The bytes that are written out have been filled in.
    unsafe {
        let record = &mut *record.as_mut_ptr();
        record.0 = address;
        let mut length = copy_string(&mut record.1, symbol + offset!(symbol_name));
        if module != 0 {
            (record.1[0], length) = (0, 1);
        }
        if length <= 128 {
            let file = **context.cast::<*const *mut c_void>();
            bpf::bpf_seq_write(file.cast(), (&raw const *record).cast(), 8 + length as u32);
        }
    }
    0
}
