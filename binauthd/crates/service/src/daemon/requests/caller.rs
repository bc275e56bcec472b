//! Who sent a request, and what they may have the daemon look at.

use std::{
    fs::File,
    io::{Read, Seek},
};

use anyhow::{Context, ensure};
use binauth_host::{filesystems::Filesystems, inspect, peer::Process};
use binauth_policy::Digest;

use crate::{control::protocol::Options, history::Actor};

/// The most that anyone but root can have the daemon hash in one request.
const MAX_USER_FILE: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub(crate) struct Caller {
    pub(crate) uid: u32,
    pub(crate) pid: i32,
}

impl Caller {
    pub(crate) fn is_root(self) -> bool {
        self.uid == 0
    }

    pub(super) fn actor(self, options: &Options) -> Actor {
        Actor::of_process(self.pid, self.uid, options.by)
    }

    /// The caller's own open file, so that it proves the right to read. Others could stall the daemon,
    /// or, as in /proc, show it more than they show the caller.
    pub(super) fn local_file(
        self,
        filesystems: &Filesystems,
        descriptor: i32,
    ) -> anyhow::Result<File> {
        const OTHER: &str = "it is not a regular file on a local filesystem";
        let device = inspect::place_of_descriptor(self.pid, descriptor)?.device;
        let magic = filesystems.magic(device).context(OTHER)?;
        let mut file = self.descriptor(descriptor)?;
        ensure!(
            rustix::fs::fstatfs(&file)?.f_type as u32 == magic && file.metadata()?.is_file(),
            OTHER
        );
        file.rewind()?;
        Ok(file)
    }

    pub(super) fn descriptor(self, number: i32) -> anyhow::Result<File> {
        let process = Process::open(self.pid)?;
        let file = process.descriptor(number)?;
        self.may_inspect(&process)?;
        Ok(file)
    }

    pub(super) fn may_inspect(self, process: &Process) -> anyhow::Result<()> {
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
