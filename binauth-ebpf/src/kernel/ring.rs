//! Writing an event in place. It is too large for the stack, and a per-CPU buffer could be
//! overwritten by a task that preempts us.

use core::ptr::NonNull;

use aya_ebpf::{helpers::generated as bpf, maps::RingBuf};
use binauth_common::event::{EventHead, NAME_ROOM};

use super::Untyped;

/// An event followed by `ROOM` bytes for names. It must be submitted or discarded.
pub struct Reservation<const ROOM: usize>(NonNull<EventHead>);

impl<const ROOM: usize> Reservation<ROOM> {
    #[inline(always)]
    pub fn new(ring: &RingBuf) -> Option<Self> {
        let size = size_of::<EventHead>() + ROOM;
        // SAFETY: `RingBuf` is the map's definition, whose address the loader relocates.
        let event =
            unsafe { bpf::bpf_ringbuf_reserve(core::ptr::from_ref(ring) as _, size as u64, 0) };
        NonNull::new(event.cast()).map(Self)
    }

    #[inline(always)]
    pub fn parts(&mut self) -> (&mut EventHead, &mut [u8; ROOM]) {
        let head = self.0;
        // SAFETY: the reservation is ours alone, and any bytes are valid in it.
        unsafe { (&mut *head.as_ptr(), head.add(1).cast().as_mut()) }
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

/// Copies a name to `offset` if a whole name fits there, and gives its length with the NUL.
#[inline(always)]
pub fn put_name<const ROOM: usize>(
    names: &mut [u8; ROOM],
    offset: u64,
    name: Untyped<u8>,
) -> Option<u64> {
    let offset = super::opaque(offset) as usize;
    if offset > ROOM - NAME_ROOM {
        return None;
    }
    let destination = names.as_mut_ptr().wrapping_add(offset).cast();
    // SAFETY: `NAME_ROOM` bytes follow the offset.
    let length = unsafe {
        bpf::bpf_probe_read_kernel_str(destination, NAME_ROOM as u32, name.address() as _)
    };
    Some(length as u64)
}
