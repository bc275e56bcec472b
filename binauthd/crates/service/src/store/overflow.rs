//! Keeps a change that must not fail in a snapshot under /run, while the disk takes none.
//! That outlasts the daemon, but not the boot.

use std::io;

use binauth_host::files;
use binauth_policy::Policy;

use super::{
    StorePaths,
    key::Key,
    snapshot::{Snapshot, Tail},
};

pub(super) fn write(paths: &StorePaths, key: &Key, policy: &Policy) -> io::Result<Snapshot> {
    Snapshot::write(&paths.overflow(), key, policy)
}

/// What an earlier daemon of this boot kept there, if that is later than the disk's `serial`.
pub(super) fn read(paths: &StorePaths, key: &Key, serial: u64) -> Option<(Snapshot, Policy)> {
    match Snapshot::read(&paths.overflow(), key) {
        Ok((snapshot, policy, Tail::Clean | Tail::Torn)) if policy.serial > serial => {
            Some((snapshot, policy))
        }
        _ => None,
    }
}

pub(super) fn remove(paths: &StorePaths) {
    // One that stays is passed over, since it is no later than the disk.
    let _ = files::remove(&paths.overflow());
}
