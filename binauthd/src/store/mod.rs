//! The policy on disk, twice and under the host key: a snapshot with a chained tail, and sled.
//! A change is durable once it is in the snapshot. Either copy can rebuild the other.

mod anchor;
mod codec;
mod index;
mod key;
#[cfg(test)]
mod samples;
mod snapshot;
#[cfg(test)]
mod tests;

use std::{
    fs::{File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use self::{
    anchor::{Anchor, Mismatch},
    index::Index,
    key::Key,
    snapshot::{Snapshot, Tail},
};
use crate::{
    files, paths,
    policy::{Delta, Policy},
    tpm::TpmError,
};

const FORMAT_VERSION: u32 = 1;
/// More than the control socket lets through.
const MAX_ITEM_LEN: usize = 32 << 20;

/// What is wrong with one copy.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("is unreadable ({0})")]
    Io(io::Error),
    #[error("was altered or damaged, or belongs to another key")]
    Altered,
    #[error("has format version {0}, and this binauth reads up to {FORMAT_VERSION}")]
    Version(u32),
    #[error("is behind the other copy, at serial {0}")]
    Behind(u64),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl Fault {
    fn check_version(version: u32) -> Result<(), Self> {
        if version == FORMAT_VERSION {
            Ok(())
        } else {
            Err(Self::Version(version))
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error("this host has no policy yet; run `binauth init`")]
    Absent,
    #[error("the store is in use: binauthd is already running")]
    InUse,
    #[error(
        "the store cannot be trusted: the snapshot {snapshot}, and the sled copy {index}. \
         Run `binauth init --reset`, and then `binauth restore FILE` if you have a backup"
    )]
    Unusable { snapshot: Fault, index: Fault },
    #[error("{0}. If you know why, and trust the store, run `binauth init --accept-store`")]
    Disowned(Mismatch),
    #[error(transparent)]
    Tpm(#[from] TpmError),
    #[error("the snapshot {0}")]
    Snapshot(Fault),
    #[error("cannot {action} {}: {error}", path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        error: io::Error,
    },
}

fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> StoreError {
    move |error| StoreError::Io {
        action,
        path: path.into(),
        error,
    }
}

/// Whether a new key is sealed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sealing {
    IfTpm,
    Never,
}

#[derive(Clone, Debug)]
pub(crate) struct StorePaths {
    pub(crate) directory: PathBuf,
    pub(crate) key: PathBuf,
    pub(crate) tpm: PathBuf,
}

struct Lock(File);

impl Drop for Lock {
    /// Closing is not enough while a child that another thread is starting shares the descriptor.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl StorePaths {
    pub(crate) fn host() -> Self {
        Self {
            directory: paths::STORE_DIR.into(),
            key: paths::KEY.into(),
            tpm: paths::TPM.into(),
        }
    }

    pub(crate) fn hold_a_store(&self) -> bool {
        self.snapshot().exists() || self.index().exists()
    }

    fn snapshot(&self) -> PathBuf {
        self.directory.join("snapshot")
    }

    fn index(&self) -> PathBuf {
        self.directory.join("sled")
    }

    /// Holds the new key while `rekey` rewrites the snapshot.
    fn next_key(&self) -> PathBuf {
        self.key.with_added_extension("new")
    }

    fn lock(&self) -> Result<Lock, StoreError> {
        let directory = File::open(&self.directory).map_err(failed("open", &self.directory))?;
        match directory.try_lock() {
            Ok(()) => Ok(Lock(directory)),
            Err(TryLockError::WouldBlock) => Err(StoreError::InUse),
            Err(TryLockError::Error(error)) => Err(failed("lock", &self.directory)(error)),
        }
    }

    fn create_key(&self, path: &Path, sealing: Sealing) -> Result<Key, StoreError> {
        let tpm = Some(&*self.tpm).filter(|tpm| sealing == Sealing::IfTpm && tpm.exists());
        Key::create(path, tpm).map_err(failed("make the key", path))
    }

    /// The key, after finishing a `rekey` that was cut short.
    fn read_key(&self) -> Result<Key, StoreError> {
        let next = self.next_key();
        if Key::read(&next, &self.tpm)
            .is_ok_and(|key| Snapshot::read(&self.snapshot(), &key).is_ok())
        {
            files::rename(&next, &self.key).map_err(failed("rename", &next))?;
        }
        Key::read(&self.key, &self.tpm).map_err(failed("use the host key", &self.key))
    }
}

pub(crate) struct Store {
    paths: StorePaths,
    key: Key,
    anchor: Anchor,
    snapshot: Snapshot,
    /// The reason, while the sled copy cannot be written.
    index: io::Result<Index>,
    /// What was found wrong on opening, and mended.
    repairs: Vec<String>,
    _lock: Lock,
}

impl Store {
    /// Makes a new key and a store that holds `policy`.
    pub(crate) fn create(paths: StorePaths, policy: &Policy) -> Result<Self, StoreError> {
        files::create_private_dir(&paths.directory).map_err(failed("create", &paths.directory))?;
        let lock = paths.lock()?;
        let (mut anchor, mut repairs) = (Anchor::unset(&paths.tpm), Vec::new());
        let mut create_key = |sealing| {
            let key = paths.create_key(&paths.key, sealing)?;
            anchor.reset(&key, policy.serial)?;
            Ok::<_, StoreError>(key)
        };
        let key = create_key(Sealing::IfTpm).or_else(|error| {
            repairs.push(format!("the host key is not sealed to the TPM: {error}"));
            create_key(Sealing::Never)
        })?;
        let snapshot = write_snapshot(&paths, &key, policy)?;
        let index = Index::write(&paths.index(), &key, policy);
        Ok(Self {
            paths,
            key,
            anchor,
            snapshot,
            index,
            repairs,
            _lock: lock,
        })
    }

    /// Tells this store's key from any other, and gives nothing away.
    pub(crate) fn fingerprint(&self) -> String {
        hex::encode(self.key.mac(key::Purpose::Fingerprint, b""))
    }

    pub(crate) fn open(paths: StorePaths) -> Result<(Self, Policy), StoreError> {
        let (mut store, policy) = Self::load(paths)?;
        (store.anchor.check(&store.key, policy.serial)).map_err(StoreError::Disowned)?;
        Ok((store, policy))
    }

    /// The policy, read without writing to the disk.
    pub(crate) fn peek(paths: &StorePaths) -> Result<Policy, StoreError> {
        let key =
            Key::read(&paths.key, &paths.tpm).map_err(failed("use the host key", &paths.key))?;
        let (_, policy, tail) =
            Snapshot::read(&paths.snapshot(), &key).map_err(StoreError::Snapshot)?;
        if tail == Tail::Damaged {
            return Err(StoreError::Snapshot(Fault::Altered));
        }
        (Anchor::unset(&paths.tpm).check(&key, policy.serial)).map_err(StoreError::Disowned)?;
        Ok(policy)
    }

    /// Has the TPM take the store as it is, whatever it remembers.
    pub(crate) fn accept(paths: StorePaths) -> Result<(), StoreError> {
        let (mut store, policy) = Self::load(paths)?;
        Ok(store.anchor.reset(&store.key, policy.serial)?)
    }

    /// Verifies both copies, takes the newest good one, and rebuilds the other if need be.
    fn load(paths: StorePaths) -> Result<(Self, Policy), StoreError> {
        if !paths.hold_a_store() {
            return Err(StoreError::Absent);
        }
        let lock = paths.lock()?;
        let key = paths.read_key()?;
        let index = Index::open(&paths.index(), &key);
        let mut repairs = Vec::new();
        let (snapshot, policy, index) =
            match sort_out(Snapshot::read(&paths.snapshot(), &key), index) {
                (Ok((snapshot, policy)), index) => {
                    snapshot
                        .cut_tail()
                        .map_err(failed("write", &paths.snapshot()))?;
                    let index = index.or_else(|fault| {
                        repairs.push(format!(
                            "the store's sled copy {fault}; recovered from the snapshot"
                        ));
                        Index::write(&paths.index(), &key, &policy)
                    });
                    (snapshot, policy, index)
                }
                (Err(snapshot), index) => {
                    let (policy, index) = match index.and_then(|index| Ok((index.policy()?, index)))
                    {
                        Ok(recovered) => recovered,
                        Err(index) => return Err(StoreError::Unusable { snapshot, index }),
                    };
                    repairs.push(format!(
                        "the store's snapshot {snapshot}; recovered from the sled copy"
                    ));
                    (write_snapshot(&paths, &key, &policy)?, policy, Ok(index))
                }
            };
        Ok((
            Self {
                anchor: Anchor::unset(&paths.tpm),
                paths,
                key,
                snapshot,
                index,
                repairs,
                _lock: lock,
            },
            policy,
        ))
    }

    /// Makes `delta` durable and applies it to `policy`, or does neither.
    pub(crate) fn commit(&mut self, policy: &mut Policy, delta: &Delta) -> Result<(), StoreError> {
        // Only ahead of a change that can be undone, as compaction forgets the previous one.
        if delta.changes_content() && self.snapshot.wants_compaction() {
            // If there is no room to compact, there may still be room to append.
            if let Ok(compacted) = write_snapshot(&self.paths, &self.key, policy) {
                self.snapshot = compacted;
            }
        }
        (self.snapshot.append(&self.key, policy.serial + 1, delta))
            .map_err(failed("save the change to", &self.paths.snapshot()))?;
        policy.apply(delta);
        self.anchor.advance(&self.key, policy.serial);
        let updated = (self.index.as_mut()).is_ok_and(|index| {
            index
                .update(&self.key, policy.serial, &delta.removed, &delta.added)
                .is_ok()
        });
        if !updated {
            self.rebuild_index(policy);
        }
        Ok(())
    }

    fn rebuild_index(&mut self, policy: &Policy) {
        // sled must let go of its files first.
        self.index = Err(io::ErrorKind::NotFound.into());
        self.index = Index::write(&self.paths.index(), &self.key, policy);
    }

    /// The last change to more than the mode, if the snapshot still holds it.
    pub(crate) fn last_change(&self) -> Result<Option<Delta>, StoreError> {
        self.snapshot
            .last_change(&self.key)
            .map_err(StoreError::Snapshot)
    }

    /// Rewrites the store under a new key.
    pub(crate) fn rekey(&mut self, policy: &Policy, sealing: Sealing) -> Result<(), StoreError> {
        let next = self.paths.next_key();
        let key = self.paths.create_key(&next, sealing)?;
        self.anchor.admit(&self.key, &key, policy.serial)?;
        self.snapshot = write_snapshot(&self.paths, &key, policy)?;
        self.key = key;
        self.rebuild_index(policy);
        files::rename(&next, &self.paths.key).map_err(failed("rename", &next))?;
        Ok(self.anchor.reset(&self.key, policy.serial)?)
    }

    pub(crate) fn is_key_sealed(&self) -> bool {
        self.key.is_sealed
    }

    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        let unwritable = self.index.as_ref().err().map(|error| {
            format!("the store's sled copy cannot be written ({error}); only the snapshot holds the policy")
        });
        (self.repairs.iter().chain(&self.anchor.warning).cloned()).chain(unwritable)
    }
}

fn write_snapshot(paths: &StorePaths, key: &Key, policy: &Policy) -> Result<Snapshot, StoreError> {
    Snapshot::write(&paths.snapshot(), key, policy).map_err(failed("write", &paths.snapshot()))
}

/// Faults whichever copy is not known to hold the latest policy.
fn sort_out(
    snapshot: Result<(Snapshot, Policy, Tail), Fault>,
    index: Result<Index, Fault>,
) -> (Result<(Snapshot, Policy), Fault>, Result<Index, Fault>) {
    let (snapshot, policy, tail) = match snapshot {
        Ok(read) => read,
        Err(fault) => return (Err(fault), index),
    };
    match index {
        Ok(index) if index.serial < policy.serial => sort_out(
            Ok((snapshot, policy, tail)),
            Err(Fault::Behind(index.serial)),
        ),
        // The damage may hide a revocation, so the frames before it prove nothing alone.
        index if tail == Tail::Damaged => (Err(Fault::Altered), index),
        Ok(index) if index.serial > policy.serial => (Err(Fault::Behind(policy.serial)), Ok(index)),
        index => (Ok((snapshot, policy)), index),
    }
}
