//! What software a process is.

use std::{
    fs::{self, File},
    os::{fd::AsRawFd, unix::fs::FileTypeExt},
};

use anyhow::ensure;
use binauth_host::{
    inspect,
    peer::{self, Process},
};
use binauth_policy::{Digest, Item, Policy, Preview, RawPath, Record};

use super::caller::Caller;
use crate::{control::protocol::Identity, enforcer::Handle};

/// `descriptor` is the caller's: a pidfd, or a socket whose peer is meant. Whoever connects to
/// someone thereby lets them ask.
pub(super) fn identify(
    enforcer: &Handle,
    caller: Caller,
    descriptor: i32,
) -> anyhow::Result<Identity> {
    // Closing our copy of a file could wait for the caller's own FUSE server.
    let kind = fs::read_link(inspect::descriptor_path(caller.pid, descriptor))?;
    ensure!(!kind.is_absolute(), peer::NO_PROCESS);
    let handle = caller.descriptor(descriptor)?;
    let is_peer = handle.metadata()?.file_type().is_socket();
    let process = if is_peer {
        Process::of_peer(&handle)?
    } else {
        Process::of_pidfd(handle.into())?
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
    let policy = enforcer.policy();
    let record = if policy.is_banned(sha256) {
        None
    } else {
        record_of(&policy, &path, sha256)
    };
    Ok(Identity {
        pid: process.pid,
        id: record.map(|record| record.origin.id.clone()),
        path: path.clone(),
        sha256,
    })
}

/// The content decides. A process can forge its path, so that only chooses among equals.
fn record_of<'a>(policy: &'a Policy, path: &RawPath, sha256: Digest) -> Option<&'a Record> {
    policy
        .records_at(path)
        .chain(Preview::from(policy).image_files_at(path))
        .chain(policy.items.iter().filter_map(Item::any_record))
        .find(|record| record.sha256 == sha256)
}
