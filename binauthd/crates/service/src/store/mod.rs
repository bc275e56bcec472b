//! The policy on disk, twice and under the host key: a snapshot with a chained tail, and sled.
//! A change is durable once it is in the snapshot. Either copy can rebuild the other.

mod codec;
mod copies;
mod error;
mod index;
mod key;
mod mode_note;
mod paths;
mod rollback_guard;
#[cfg(test)]
mod samples;
mod snapshot;
#[cfg(test)]
mod tests;

use std::io;

use binauth_host::files;
use binauth_policy::{Delta, Policy};

pub use self::paths::{KeyProtection, StorePaths};
use self::{
    codec::{FORMAT_VERSION, MAX_ITEM_LEN},
    copies::Copies,
    error::{Fault, failed},
    index::Index,
    key::Key,
    paths::Lock,
    rollback_guard::RollbackGuard,
    snapshot::{Snapshot, Tail},
};

pub use self::error::StoreError;

pub struct Store {
    paths: StorePaths,
    key: Key,
    guard: RollbackGuard,
    /// For each copy, the reason while it cannot be written.
    snapshot: io::Result<Snapshot>,
    index: io::Result<Index>,
    /// What was found wrong on opening, and mended.
    repairs: Vec<String>,
    _lock: Lock,
}

impl Store {
    /// Makes a new key and a store that holds `policy`.
    pub fn create(paths: StorePaths, policy: &Policy) -> Result<Self, StoreError> {
        files::create_private_dir(&paths.directory).map_err(failed("create", &paths.directory))?;
        let lock = paths.lock()?;
        let (mut guard, mut repairs) = (RollbackGuard::unset(&paths.tpm), Vec::new());
        let mut create_key = |protection| {
            let key = paths.create_key(&paths.key, protection)?;
            guard.reset(&key, policy.serial)?;
            Ok::<_, StoreError>(key)
        };
        let key = create_key(KeyProtection::TpmIfPresent).or_else(|error| {
            repairs.push(format!("the host key is not sealed to the TPM: {error}"));
            create_key(KeyProtection::FileOnly)
        })?;
        let snapshot = write_snapshot(&paths, &key, policy)?;
        let index = Index::write(&paths.index(), &key, policy);
        paths.note_stored_mode(policy.serial, policy.mode());
        Ok(Self {
            paths,
            key,
            guard,
            snapshot: Ok(snapshot),
            index,
            repairs,
            _lock: lock,
        })
    }

    /// Tells this store's key from any other, and gives nothing away.
    pub fn fingerprint(&self) -> String {
        hex::encode(self.key.mac(key::Purpose::Fingerprint, b""))
    }

    pub fn open(paths: StorePaths) -> Result<(Self, Policy), StoreError> {
        Self::load(paths, |guard, key, serial| {
            guard.check(key, serial).map_err(StoreError::RejectedByTpm)
        })
    }

    /// The policy, read without writing to the disk.
    pub fn peek(paths: &StorePaths) -> Result<Policy, StoreError> {
        let key = Key::read(&paths.key, &paths.tpm)?;
        let (_, policy, tail) =
            Snapshot::read(&paths.snapshot(), &key).map_err(StoreError::Snapshot)?;
        if tail == Tail::Damaged {
            return Err(StoreError::Snapshot(Fault::Altered));
        }
        RollbackGuard::unset(&paths.tpm)
            .check(&key, policy.serial)
            .map_err(StoreError::RejectedByTpm)?;
        Ok(policy)
    }

    /// Has the TPM take the store as it is, whatever it remembers.
    pub fn accept(paths: StorePaths) -> Result<(), StoreError> {
        Self::load(paths, |guard, key, serial| Ok(guard.reset(key, serial)?)).map(drop)
    }

    /// Takes the newest good copy and, only once `check` has passed its serial, rebuilds the other.
    /// A disk that cannot be written is no reason to fail.
    fn load(
        paths: StorePaths,
        check: impl FnOnce(&mut RollbackGuard, &Key, u64) -> Result<(), StoreError>,
    ) -> Result<(Self, Policy), StoreError> {
        if !paths.hold_a_store() {
            return Err(StoreError::Absent);
        }
        let lock = paths.lock()?;
        let key = paths.read_key()?;
        let (copies, policy) = Copies::read(&paths, &key)?;
        let mut guard = RollbackGuard::unset(&paths.tpm);
        check(&mut guard, &key, policy.serial)?;
        let (snapshot, index, repair) = copies.mend(&paths, &key, &policy);
        paths.note_stored_mode(policy.serial, policy.mode());
        let store = Self {
            repairs: repair.into_iter().chain(key::hide(&paths.key)).collect(),
            guard,
            paths,
            key,
            snapshot,
            index,
            _lock: lock,
        };
        Ok((store, policy))
    }

    /// Makes `delta` durable and applies it to `policy`, or does neither.
    pub fn commit(&mut self, policy: &mut Policy, delta: &Delta) -> Result<(), StoreError> {
        self.append(policy, delta, delta.changes_content())?;
        policy.apply(delta);
        Ok(())
    }

    /// Makes a change of `policy` durable, or leaves the store as it was. The caller applies it.
    pub fn append(
        &mut self,
        policy: &Policy,
        delta: &Delta,
        is_undoable: bool,
    ) -> Result<(), StoreError> {
        let snapshot = match &mut self.snapshot {
            Ok(snapshot) => snapshot,
            unwritten => {
                *unwritten = Ok(write_snapshot(&self.paths, &self.key, policy)?);
                return self.append(policy, delta, is_undoable);
            }
        };
        // Only ahead of a change that can be undone, as compaction forgets the previous one.
        if is_undoable && snapshot.wants_compaction() {
            // If there is no room to compact, there may still be room to append.
            if let Ok(compacted) = write_snapshot(&self.paths, &self.key, policy) {
                *snapshot = compacted;
            }
        }
        let serial = policy.serial + 1;
        snapshot
            .append(&self.key, serial, delta, is_undoable)
            .map_err(failed("save the change to", &self.paths.snapshot()))?;
        if let Some(setting) = delta.new_mode() {
            self.paths.note_stored_mode(serial, setting);
        }
        self.guard.advance(&self.key, serial);
        if self.update_index(serial, delta).is_err() {
            self.rebuild_index(policy);
            if let Err(error) = self.update_index(serial, delta) {
                self.index = Err(error);
            }
        }
        Ok(())
    }

    fn update_index(&mut self, serial: u64, delta: &Delta) -> io::Result<()> {
        match &mut self.index {
            Ok(index) => index.update(&self.key, serial, &delta.removed, &delta.added),
            Err(error) => Err(io::Error::other(error.to_string())),
        }
    }

    fn rebuild_index(&mut self, policy: &Policy) {
        // sled must let go of its files first.
        self.index = Err(io::ErrorKind::NotFound.into());
        self.index = Index::write(&self.paths.index(), &self.key, policy);
    }

    /// The last change that can be undone, if the snapshot still holds it.
    pub fn last_change(&self) -> Result<Option<Delta>, StoreError> {
        let Ok(snapshot) = &self.snapshot else {
            return Ok(None);
        };
        snapshot
            .last_change(&self.key)
            .map_err(StoreError::Snapshot)
    }

    /// Rewrites the store under a new key.
    pub fn rekey(&mut self, policy: &Policy, protection: KeyProtection) -> Result<(), StoreError> {
        let next = self.paths.next_key();
        let key = self.paths.create_key(&next, protection)?;
        self.guard.admit(&self.key, &key, policy.serial)?;
        self.snapshot = Ok(write_snapshot(&self.paths, &key, policy)?);
        self.key = key;
        self.rebuild_index(policy);
        files::rename(&next, &self.paths.key).map_err(failed("rename", &next))?;
        Ok(self.guard.reset(&self.key, policy.serial)?)
    }

    pub fn is_key_sealed(&self) -> bool {
        self.key.is_sealed
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let unwritable = match (&self.snapshot, &self.index) {
            (Err(error), _) => Some(format!(
                "the store cannot be written ({error}), so changes fail until it can; the stored policy is in force"
            )),
            (_, Err(error)) => Some(format!(
                "the store's sled copy cannot be written ({error}); only the snapshot takes changes"
            )),
            _ => None,
        };
        self.repairs
            .iter()
            .chain(&self.guard.warning)
            .cloned()
            .chain(unwritable)
    }
}

fn write_snapshot(paths: &StorePaths, key: &Key, policy: &Policy) -> Result<Snapshot, StoreError> {
    Snapshot::write(&paths.snapshot(), key, policy).map_err(failed("write", &paths.snapshot()))
}
