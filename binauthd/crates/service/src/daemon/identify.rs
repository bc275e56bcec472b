//! What software a process is.

use std::{
    fs::{self, File},
    io::Read,
    os::{fd::AsRawFd, unix::fs::FileTypeExt},
};

use anyhow::ensure;
use binauth_host::{
    file,
    peer::{self, Process},
};
use binauth_policy::{Digest, Item, RawPath};

use super::{Daemon, handlers::Caller};
use crate::control::protocol::Identity;

/// The most that anyone but root can have the daemon hash in one request.
const MAX_USER_FILE: u64 = 1 << 30;

impl Caller {
    pub(super) fn descriptor(self, number: i32) -> anyhow::Result<File> {
        let process = Process::open(self.pid)?;
        let file = process.descriptor(number)?;
        self.may_inspect(&process)?;
        Ok(file)
    }

    fn may_inspect(self, process: &Process) -> anyhow::Result<()> {
        ensure!(
            self.is_root() || process.owner()? == self.uid,
            "permission denied: process {} is not yours",
            process.pid
        );
        Ok(())
    }

    pub(super) fn hash(self, file: impl Read) -> anyhow::Result<Digest> {
        let limit = if self.is_root() {
            u64::MAX
        } else {
            MAX_USER_FILE + 1
        };
        let (digest, size) = Digest::read(file.take(limit))?;
        ensure!(
            size < limit,
            "only root may have a file of over 1 GiB hashed"
        );
        Ok(digest)
    }
}

/// `descriptor` is the caller's: a pidfd, or a socket whose peer is meant. Whoever connects to
/// someone thereby lets them ask.
pub(super) fn identify(
    daemon: &Daemon,
    caller: Caller,
    descriptor: i32,
) -> anyhow::Result<Identity> {
    // Closing our copy of a file could wait for the caller's own FUSE server.
    let kind = fs::read_link(file::descriptor_path(caller.pid, descriptor))?;
    ensure!(!kind.is_absolute(), peer::NO_PROCESS);
    let handle = caller.descriptor(descriptor)?;
    let is_peer = handle.metadata()?.file_type().is_socket();
    let process = match is_peer {
        true => Process::of_peer(&handle)?,
        false => Process::of_pidfd(handle.into())?,
    };
    let program = process.read("exe", File::open);
    if !is_peer {
        caller.may_inspect(&process)?;
    }
    let program = program?;
    let path = RawPath::from(fs::read_link(format!(
        "/proc/self/fd/{}",
        program.as_raw_fd()
    ))?);
    let sha256 = caller.hash(program)?;
    let core = daemon.core();
    // The content decides. A process can forge its path, so that only chooses among equals.
    let record = (core.policy.records_at(&path))
        .chain(core.policy.image_files_at(&path))
        .chain(core.policy.items.iter().filter_map(Item::any_record))
        .find(|record| record.sha256 == sha256)
        .filter(|_| !core.policy.is_banned(sha256));
    Ok(Identity {
        pid: process.pid,
        id: record.map(|record| record.origin.id.clone()),
        path: path.clone(),
        sha256,
    })
}
