//! Writing an event in place. It is too large for the stack, and a per-CPU buffer could be
//! overwritten by a task that preempts us.

use core::ptr::NonNull;

use aya_ebpf::{helpers::generated as bpf, maps::RingBuf};
use binauth_common::{
    event::{Arguments, EventHead, NAME_ROOM},
    install::TraceHead,
    profile::Features,
};

use super::Untyped;

/// A head followed by `ROOM` bytes for names. It must be submitted or discarded.
pub struct Reservation<Head, const ROOM: usize>(NonNull<Head>);

impl<const ROOM: usize> Reservation<EventHead, ROOM> {
    /// With room for arguments after the names, if that setting is on.
    #[inline(always)]
    pub fn for_event(ring: &RingBuf) -> Option<Self> {
        let has_arguments = super::has(Features::ARGUMENTS);
        Self::new(ring, usize::from(has_arguments) * size_of::<Arguments>())
    }

    #[inline(always)]
    pub fn arguments(&mut self) -> Option<&mut Arguments> {
        // SAFETY: with the setting on, the reservation has room for them after the names.
        super::has(Features::ARGUMENTS)
            .then(|| unsafe { self.0.add(1).byte_add(ROOM).cast().as_mut() })
    }
}

impl<const ROOM: usize> Reservation<TraceHead, ROOM> {
    #[inline(always)]
    pub fn for_trace(ring: &RingBuf) -> Option<Self> {
        Self::new(ring, 0)
    }
}

impl<Head, const ROOM: usize> Reservation<Head, ROOM> {
    #[inline(always)]
    fn new(ring: &RingBuf, extra: usize) -> Option<Self> {
        let size = size_of::<Head>() + ROOM + extra;
        // SAFETY: `RingBuf` is the map's definition, whose address the loader relocates.
        let event =
            unsafe { bpf::bpf_ringbuf_reserve(core::ptr::from_ref(ring) as _, size as u64, 0) };
        NonNull::new(event.cast()).map(Self)
    }

    #[inline(always)]
    pub fn parts(&mut self) -> (&mut Head, &mut [u8; ROOM]) {
        let head = self.0;
        // SAFETY: the reservation is ours alone, and any bytes are valid in it.
        unsafe { (&mut *head.as_ptr(), head.add(1).cast().as_mut()) }
    }

    /// `flags` say whether to wake the daemon.
    #[inline(always)]
    pub fn submit(self, flags: u32) {
        // SAFETY: consumes the reservation.
        unsafe { bpf::bpf_ringbuf_submit(self.0.as_ptr().cast(), flags.into()) }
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

/// The same for a string in the caller's own memory, which is cut to the length of a name.
#[inline(always)]
pub fn put_user_string<const ROOM: usize>(
    strings: &mut [u8; ROOM],
    offset: u64,
    string: Untyped<u8>,
) -> Option<u64> {
    let offset = super::opaque(offset) as usize;
    if offset > ROOM - NAME_ROOM {
        return None;
    }
    let destination = strings.as_mut_ptr().wrapping_add(offset).cast();
    // SAFETY: `NAME_ROOM` bytes follow the offset.
    let length = unsafe {
        bpf::bpf_probe_read_user_str(destination, NAME_ROOM as u32, string.address() as _)
    };
    length.try_into().ok()
}
