//! `listmount` and `statmount`, for any mount namespace. Linux has those since 6.11, and notices
//! of single mounts since 6.15.

use std::{
    fs::File,
    io,
    os::fd::{AsRawFd, FromRawFd},
    ptr,
};

const SYS_STATMOUNT: libc::c_long = 457;
const SYS_LISTMOUNT: libc::c_long = 458;
const NS_GET_MNTNS_ID: libc::Ioctl = 0x8008_b705_u32 as _;
const WHOLE_NAMESPACE: u64 = u64::MAX;

/// `struct mnt_id_req`.
#[repr(C)]
struct Request {
    size: u32,
    spare: u32,
    mount: u64,
    parameter: u64,
    namespace: u64,
}

pub(crate) struct Namespace(u64);

impl Namespace {
    pub(crate) fn of(file: &File) -> io::Result<Self> {
        let mut id = 0u64;
        // SAFETY: this request writes one 64-bit number.
        match unsafe { libc::ioctl(file.as_raw_fd(), NS_GET_MNTNS_ID, &raw mut id) } {
            0 => Ok(Self(id)),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Both calls take a request, and an array of integers with its length.
    fn call<T: bytemuck::Pod>(
        &self,
        number: libc::c_long,
        mount: u64,
        parameter: u64,
        answer: &mut [T],
    ) -> io::Result<usize> {
        let request = Request {
            size: size_of::<Request>() as u32,
            spare: 0,
            mount,
            parameter,
            namespace: self.0,
        };
        // SAFETY: each caller gives the type of element that its call counts in.
        let result = unsafe {
            libc::syscall(
                number,
                &raw const request,
                answer.as_mut_ptr(),
                answer.len(),
                0,
            )
        };
        usize::try_from(result).map_err(|_| io::Error::last_os_error())
    }

    /// The IDs of its mounts, in rising order. They are never reused.
    pub(crate) fn list(&self) -> io::Result<Vec<u64>> {
        let (mut all, mut page) = (Vec::new(), [0u64; 1024]);
        loop {
            let after = all.last().copied().unwrap_or(0);
            let count = self.call(SYS_LISTMOUNT, WHOLE_NAMESPACE, after, &mut page)?;
            all.extend(page.iter().take(count));
            if count < page.len() {
                return Ok(all);
            }
        }
    }

    /// Fills `answer` with a `struct statmount` that has the fields of `mask`.
    pub(crate) fn stat(&self, mount: u64, mask: u64, answer: &mut [u8]) -> io::Result<()> {
        self.call(SYS_STATMOUNT, mount, mask, answer).map(drop)
    }
}

/// A fanotify group that hears of each mount that comes, goes or moves. It can hold nothing up.
pub(crate) fn subscribe(namespace: &File) -> io::Result<File> {
    const FAN_REPORT_MNT: u32 = 0x4000;
    const FAN_MARK_MNTNS: u32 = 0x110;
    const FAN_MNT_ATTACH_AND_DETACH: u64 = 0x300_0000;
    let flags = libc::FAN_CLASS_NOTIF | libc::FAN_CLOEXEC | libc::FAN_NONBLOCK | FAN_REPORT_MNT;
    // SAFETY: takes numbers.
    let group = match unsafe { libc::fanotify_init(flags, 0) } {
        -1 => return Err(io::Error::last_os_error()),
        // SAFETY: a new descriptor, which nothing else owns.
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    };
    let (flags, mask) = (
        libc::FAN_MARK_ADD | FAN_MARK_MNTNS,
        FAN_MNT_ATTACH_AND_DETACH,
    );
    // SAFETY: with no path, it marks what the descriptor is open on.
    match unsafe {
        libc::fanotify_mark(
            group.as_raw_fd(),
            flags,
            mask,
            namespace.as_raw_fd(),
            ptr::null(),
        )
    } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(group),
    }
}
