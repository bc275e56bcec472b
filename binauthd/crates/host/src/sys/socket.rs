//! What the kernel knows of a Unix socket's peer.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
};

fn option<const N: usize>(socket: impl AsFd, name: i32) -> io::Result<[i32; N]> {
    let mut value = [0; N];
    let mut length = size_of_val(&value) as libc::socklen_t;
    let (socket, place) = (socket.as_fd().as_raw_fd(), value.as_mut_ptr().cast());
    // SAFETY: the kernel writes at most `length` bytes, and any bytes are valid integers.
    match unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, name, place, &mut length) } {
        0 => Ok(value),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Zero if there is no peer.
pub(crate) fn peer_pid(socket: impl AsFd) -> io::Result<i32> {
    option(socket, libc::SO_PEERCRED).map(|[pid, _uid, _gid]| pid)
}

pub(crate) fn peer_pidfd(socket: impl AsFd) -> io::Result<OwnedFd> {
    let [pidfd] = option(socket, libc::SO_PEERPIDFD)?;
    // SAFETY: the kernel has just opened it for us.
    Ok(unsafe { OwnedFd::from_raw_fd(pidfd) })
}

/// One that never blocks, for a protocol of netlink(7).
pub(crate) fn netlink(protocol: i32) -> io::Result<File> {
    let kind = libc::SOCK_DGRAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
    // SAFETY: has no precondition.
    match unsafe { libc::socket(libc::AF_NETLINK, kind, protocol) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the kernel has just opened it for us.
        socket => Ok(unsafe { File::from_raw_fd(socket) }),
    }
}
