//! Who sent a request, and what they may have the daemon look at.

use std::{fs::File, io::Read};

use anyhow::ensure;
use binauth_host::peer::Process;
use binauth_policy::Digest;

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
