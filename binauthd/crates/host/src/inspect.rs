//! What a verdict needs to know of a file.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
};

use binauth_policy::{Digest, FileFacts, FilePlace, Mount, Mounts, Privileges};
use rustix::{
    fs::{CWD, Mode, OFlags, StatVfsMountFlags, fstatvfs},
    process::{Resource, Rlimit, getrlimit, setrlimit},
};

/// Opens a regular file for reading. Anything else is never opened, since opening a device or a
/// pipe can block or have effects.
pub fn open_regular(path: &Path) -> io::Result<File> {
    reopen_regular(&open_handle(CWD, path)?)
}

/// Opens any kind of file with `O_PATH`, which neither blocks nor counts as reading it.
pub fn open_handle(directory: impl std::os::fd::AsFd, path: &Path) -> io::Result<File> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(directory, path, flags, Mode::empty())?.into())
}

/// As [`open_regular`], for a handle that was opened with `O_PATH`.
pub fn reopen_regular(handle: &File) -> io::Result<File> {
    if !handle.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let reopened = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(handle));
    Ok(rustix::fs::open(reopened, flags, Mode::empty())?.into())
}

/// Whether there is certainly no regular file at `path`.
pub fn is_gone(path: &Path) -> bool {
    path.symlink_metadata().map_or_else(
        |error| {
            matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            )
        },
        |found| !found.is_file(),
    )
}

pub fn privileges(file: &File) -> io::Result<Privileges> {
    let metadata = file.metadata()?;
    let mut attribute = [0; 24];
    let capabilities = rustix::fs::fgetxattr(file, "security.capability", &mut attribute[..])
        .map_or(0, |_| capability_mask(&attribute));
    Ok(Privileges::of_file(
        metadata.mode(),
        metadata.uid(),
        metadata.gid(),
        capabilities,
    ))
}

/// Those of its privileges that the hooks hold against the record when this user executes it.
pub fn privileges_for(file: &File, uid: u32) -> io::Result<Privileges> {
    let mut start = [0; 2];
    // The kernel takes the interpreter's in place of a script's.
    if file.read_at(&mut start, 0)? == start.len() && start == *b"#!" {
        return Ok(Privileges::default());
    }
    let mut privileges = privileges(file)?;
    let is_nosuid = fstatvfs(file)?.f_flag.contains(StatVfsMountFlags::NOSUID);
    // Root has every capability anyway.
    if is_nosuid || uid == 0 || privileges.set_user == Some(0) {
        privileges.capabilities = 0;
    }
    Ok(privileges)
}

/// The capabilities that a `security.capability` attribute names.
pub fn capability_mask(attribute: &[u8]) -> u64 {
    // A header word, then permitted and inheritable masks for capabilities 0-31 and 32-63.
    let words = attribute.as_chunks().0;
    let word = |index: usize| words.get(index).map_or(0, |word| u32::from_le_bytes(*word));
    u64::from(word(3) | word(4)) << 32 | u64::from(word(1) | word(2))
}

/// Reads the file at `path`, which holds no symbolic link.
pub fn facts(
    path: &Path,
    mounts: &Mounts,
    hash: impl FnOnce(&File) -> io::Result<Digest>,
) -> io::Result<FileFacts> {
    let file = open_regular(path)?;
    Ok(FileFacts {
        place: mounts
            .place_of(path)
            .ok_or_else(|| io::Error::other("not on any mount of the host"))?,
        sha256: hash(&file)?,
        size: file.metadata()?.len(),
        privileges: privileges(&file)?,
    })
}

pub fn sha256(file: &File) -> io::Result<Digest> {
    Ok(Digest::read(file)?.0)
}

/// The true place of a file that a process has open for reading, whatever mounts it sees.
pub fn place_of_descriptor(pid: i32, descriptor: i32) -> io::Result<FilePlace> {
    Ok(mount_and_place_of_descriptor(pid, descriptor, pid)?.1)
}

/// The same, with the mount through which it was opened, which the process `viewer` has.
pub fn mount_and_place_of_descriptor(
    pid: i32,
    descriptor: i32,
    viewer: i32,
) -> io::Result<(Mount, FilePlace)> {
    let info = fs::read_to_string(format!("/proc/{pid}/fdinfo/{descriptor}"))?;
    let field = |name: &str, radix| {
        let value = info.lines().find_map(|line| line.strip_prefix(name))?;
        u32::from_str_radix(value.trim(), radix).ok()
    };
    let flags = OFlags::from_bits_retain(field("flags:", 8).unwrap_or(u32::MAX));
    if flags.intersects(OFlags::PATH | OFlags::WRONLY) {
        return Err(io::Error::other("the file is not open for reading"));
    }
    let path = fs::read_link(descriptor_path(pid, descriptor))?;
    let mounts = Mounts::parse(&fs::read(format!("/proc/{viewer}/mountinfo"))?);
    let mount = mounts
        .iter()
        .find(|mount| Some(mount.id) == field("mnt_id:", 10));
    mount
        .and_then(|mount| Some((mount.clone(), mount.place_of(&path)?)))
        .ok_or_else(|| io::Error::other("the file is on no mounted filesystem"))
}

pub fn descriptor_path(pid: i32, descriptor: i32) -> PathBuf {
    format!("/proc/{pid}/fd/{descriptor}").into()
}

/// The first of `path` and its directories that someone other than root could use to change it.
pub fn user_writable_part(path: &Path) -> Option<&Path> {
    const STICKY: u32 = 0o1000;
    path.ancestors().find(|part| {
        fs::metadata(part).is_ok_and(|metadata| {
            let is_shared_safely = metadata.is_dir() && metadata.mode() & STICKY != 0;
            metadata.uid() != 0 || metadata.mode() & 0o022 != 0 && !is_shared_safely
        })
    })
}

/// Lets this process have as many files open as it may.
pub fn raise_limit_on_open_files() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: limit.maximum,
            ..limit
        },
    );
}
