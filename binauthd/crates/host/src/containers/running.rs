//! The root directories of containers' processes.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::Path,
};

use binauth_policy::Device;
use rustix::fs::{Mode, OFlags, ResolveFlags, major, minor, openat2, statfs};

use crate::inspect::reopen_regular;

/// The device of the process's root directory, if that is on an overlay.
pub fn root_device(pid: i32) -> Option<Device> {
    let root = format!("/proc/{pid}/root");
    (statfs(&*root).ok()?.f_type == libc::OVERLAYFS_SUPER_MAGIC).then_some(())?;
    let device = fs::metadata(root).ok()?.dev();
    Some(Device::new(major(device), minor(device)))
}

/// Whether the process is in a container that has a user namespace of its own.
pub fn is_rootless(pid: i32) -> bool {
    let users = |pid| fs::read_link(format!("/proc/{pid}/ns/user")).ok();
    root_device(pid).is_some() && users(pid) != users(1)
}

/// Opens a regular file as this process would find it, so that no link leads out to the host.
pub fn open_in_container(pid: i32, path: &Path) -> io::Result<File> {
    let root = File::open(format!("/proc/{pid}/root"))?;
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    reopen_regular(&openat2(root, path, flags, Mode::empty(), ResolveFlags::IN_ROOT)?.into())
}
