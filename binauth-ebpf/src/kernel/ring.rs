//! Writing an event in place. It is too large for the stack, and a per-CPU buffer could be
//! overwritten by a task that preempts us.

use core::ptr::NonNull;

use aya_ebpf::{helpers::generated as bpf, maps::RingBuf};
use binauth_common::event::{EventHead, NAME_ROOM, SHORT_PATH};

use super::{Untyped, opaque};

/// An event with room for a path of less than `LIMIT` bytes. It must be submitted or discarded.
pub struct Reservation<const LIMIT: usize>(NonNull<EventHead>);

impl<const LIMIT: usize> Reservation<LIMIT> {
    #[inline(always)]
    pub fn new(ring: &RingBuf) -> Option<Self> {
        let size = size_of::<EventHead>() + LIMIT + NAME_ROOM;
        // SAFETY: `RingBuf` is the map's definition, whose address the loader relocates.
        let event =
            unsafe { bpf::bpf_ringbuf_reserve(core::ptr::from_ref(ring) as _, size as u64, 0) };
        NonNull::new(event.cast()).map(Self)
    }

    #[inline(always)]
    pub fn head(&mut self) -> &mut EventHead {
        // SAFETY: the reservation is ours alone, and any bytes are a valid head.
        unsafe { self.0.as_mut() }
    }

    #[inline(always)]
    pub fn file_names(&mut self) -> Names<LIMIT> {
        Names(self.0.as_ptr().wrapping_add(1).cast())
    }

    #[inline(always)]
    pub fn exe_names(&mut self) -> Names<SHORT_PATH> {
        Names(self.head().exe_names.as_mut_ptr())
    }

    #[inline(always)]
    pub fn submit(self) {
        // SAFETY: consumes the reservation.
        unsafe { bpf::bpf_ringbuf_submit(self.0.as_ptr().cast(), 0) }
    }

    #[inline(always)]
    pub fn discard(self) {
        // SAFETY: consumes the reservation.
        unsafe { bpf::bpf_ringbuf_discard(self.0.as_ptr().cast(), 0) }
    }
}

/// `LIMIT + NAME_ROOM` bytes of an event. `LIMIT` is a power of two.
pub struct Names<const LIMIT: usize>(*mut u8);

impl<const LIMIT: usize> Names<LIMIT> {
    /// Copies a name to `offset`, which is below `LIMIT`, and gives its length with the NUL.
    #[inline(always)]
    pub fn put(&mut self, offset: u64, name: Untyped<u8>) -> u64 {
        let destination = self.0.wrapping_add(opaque(offset) as usize & (LIMIT - 1));
        // SAFETY: `NAME_ROOM` bytes follow any offset below `LIMIT`.
        let length = unsafe {
            bpf::bpf_probe_read_kernel_str(
                destination.cast(),
                NAME_ROOM as u32,
                name.address() as _,
            )
        };
        length.max(1) as u64
    }
}
