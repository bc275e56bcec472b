//! Opens files for work that nobody is waiting for, without making `umount` say `target is busy`.

use std::{fs::File, io, os::fd::OwnedFd, path::Path};

use binauth_policy::Mounts;
use rustix::{
    fs::CWD,
    mount::{OpenTreeFlags, open_tree},
};

use crate::{inspect, sys};

/// Opens a regular file for reading, through a private copy of its mount.
pub fn open(path: &Path, mounts: &Mounts) -> io::Result<File> {
    inspect::reopen_regular(&find(path, mounts)?)
}

/// The same with `O_PATH`. Such a handle is no reader, so the write guard turns no writer away for it.
pub fn find(path: &Path, mounts: &Mounts) -> io::Result<File> {
    let above_mount = mounts.holding(path).and_then(|mount| mount.point.parent());
    // The root mount stays anyway. A sandbox may forbid the copy, and a busy mount is better than
    // no digest.
    let Some((directory, Ok(tree))) = above_mount.map(|it| (it, copy_mounts(it))) else {
        return inspect::open_handle(CWD, path);
    };
    let rest = path.strip_prefix(directory).map_err(io::Error::other)?;
    inspect::open_handle(tree, rest)
}

/// Copying from above never touches the mounts below, as even looking up a path in one would.
fn copy_mounts(directory: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = open_tree(CWD, directory, flags)?;
    // An unmount fails if a copy that it would be passed on to is in use.
    sys::make_mounts_private(&tree)?;
    Ok(tree)
}
