//! The policy on disk, twice and under the host key: a snapshot with a chained tail, and sled.
//! A change is durable once it is in the snapshot. Either copy can rebuild the other.

mod codec;
mod copies;
mod error;
mod index;
mod key;
mod mode_note;
mod overflow;
mod paths;
mod rollback_guard;
#[cfg(test)]
mod samples;
mod serial_note;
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
    serial_note::Loss,
    snapshot::{Snapshot, Tail},
};

pub use self::error::StoreError;

/// With more items than this, the boot does not wait for the second copy to be verified.
const QUICKLY_VERIFIED: usize = 10_000;

/// Whether a change may fail for lack of room on the disk.
#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    Ordinary,
    /// It is a way out, or stops an attack.
    Urgent,
}

pub struct Store {
    paths: StorePaths,
    key: Key,
    guard: RollbackGuard,
    /// For each copy, the reason while it cannot be written.
    snapshot: io::Result<Snapshot>,
    index: io::Result<Index>,
    /// Holds the latest policy while the disk lacks some of it.
    overflow: Option<Snapshot>,
    loss: Option<Loss>,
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
        paths.note_serial(policy.serial, None);
        Ok(Self {
            overflow: None,
            loss: None,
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

    /// Takes the store as it is, whatever the TPM or the notes of its serial remember.
    pub fn accept(paths: StorePaths) -> Result<(Self, Policy), StoreError> {
        let (mut store, policy) =
            Self::load(paths, |guard, key, serial| Ok(guard.reset(key, serial)?))?;
        store.loss = None;
        store.paths.note_serial(policy.serial, None);
        Ok((store, policy))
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
        if let Ok(snapshot) = &snapshot {
            let _ = snapshot.reserve(0);
        }
        let (overflow, policy) = match overflow::read(&paths, &key, policy.serial) {
            Some((snapshot, later)) => (Some(snapshot), later),
            None => (None, policy),
        };
        paths.note_stored_mode(policy.serial, policy.mode());
        let loss = paths.loss_at(policy.serial);
        paths.note_serial(policy.serial, loss);
        let mut store = Self {
            overflow,
            loss,
            repairs: repair.into_iter().chain(key::hide(&paths.key)).collect(),
            guard,
            paths,
            key,
            snapshot,
            index,
            _lock: lock,
        };
        if policy.items.len() <= QUICKLY_VERIFIED {
            store.verify_index(&policy);
        }
        Ok((store, policy))
    }

    /// Gives what it has found wrong, and mended.
    fn verify_index(&mut self, policy: &Policy) -> Option<&str> {
        match self.index.as_mut().ok()?.verify(&self.key).err()? {
            // The copy may be good, and a full disk would take no new one.
            Fault::Io(error) if error.kind() == io::ErrorKind::StorageFull => {
                self.index = Err(error);
                None
            }
            fault => {
                self.rebuild_index(policy);
                self.repairs.push(copies::index_repaired(&fault));
                self.repairs.last().map(String::as_str)
            }
        }
    }

    /// Makes `delta` durable and applies it to `policy`, or does neither.
    #[cfg(test)]
    pub(crate) fn commit(&mut self, policy: &mut Policy, delta: &Delta) -> Result<(), StoreError> {
        self.append(policy, delta, Urgency::Ordinary)?;
        policy.apply(delta);
        Ok(())
    }

    /// Stores a change of `policy`, or leaves the store as it was. The caller applies it.
    pub fn append(
        &mut self,
        policy: &Policy,
        delta: &Delta,
        urgency: Urgency,
    ) -> Result<(), StoreError> {
        let serial = policy.serial + 1;
        match self.append_to_disk(policy, delta, urgency) {
            Ok(()) => {
                self.guard.advance(&self.key, serial);
                if self.update_index(serial, delta).is_err() {
                    self.rebuild_index(policy);
                    if let Err(error) = self.update_index(serial, delta) {
                        self.index = Err(error);
                    }
                }
            }
            Err(error) if urgency == Urgency::Urgent => {
                self.append_to_overflow(policy, delta).map_err(|_| error)?
            }
            Err(error) => return Err(error),
        }
        if let Some(setting) = delta.new_mode() {
            self.paths.note_stored_mode(serial, setting);
        }
        self.paths.note_serial(serial, self.loss);
        Ok(())
    }

    fn append_to_disk(
        &mut self,
        policy: &Policy,
        delta: &Delta,
        urgency: Urgency,
    ) -> Result<(), StoreError> {
        self.catch_up(policy)?;
        let snapshot = match &mut self.snapshot {
            Ok(snapshot) => snapshot,
            unwritten => {
                *unwritten = Ok(write_snapshot(&self.paths, &self.key, policy)?);
                return self.append_to_disk(policy, delta, urgency);
            }
        };
        if urgency == Urgency::Ordinary && snapshot.wants_compaction() {
            // If there is no room to compact, there may still be room to append.
            if let Ok(compacted) = write_snapshot(&self.paths, &self.key, policy) {
                *snapshot = compacted;
            }
        }
        let mut attempt = || {
            // Other changes must leave the reserve whole.
            if urgency == Urgency::Ordinary {
                let items = delta.added.iter().chain(&delta.removed);
                snapshot.reserve(items.map(|item| codec::encode(item).len() as u64).sum())?;
            }
            snapshot.append(&self.key, policy.serial + 1, delta)
        };
        attempt().map_err(failed("save the change to", &self.paths.snapshot()))
    }

    fn append_to_overflow(&mut self, policy: &Policy, delta: &Delta) -> io::Result<()> {
        let snapshot = match &mut self.overflow {
            Some(snapshot) => snapshot,
            absent => absent.insert(overflow::write(&self.paths, &self.key, policy)?),
        };
        snapshot.append(&self.key, policy.serial + 1, delta)
    }

    /// Does what was put off: verifying the second copy, and bringing the disk up to `policy` if
    /// urgent changes have had to go elsewhere.
    pub(crate) fn catch_up(&mut self, policy: &Policy) -> Result<(), StoreError> {
        if let Some(repair) = self.verify_index(policy) {
            tracing::warn!("{repair}");
        }
        if self.overflow.is_some() {
            self.snapshot = Ok(write_snapshot(&self.paths, &self.key, policy)?);
            self.guard.advance(&self.key, policy.serial);
            self.rebuild_index(policy);
            self.paths.note_stored_mode(policy.serial, policy.mode());
            self.overflow = None;
            overflow::remove(&self.paths);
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

    /// Rewrites the store under a new key.
    pub fn rekey(&mut self, policy: &Policy, protection: KeyProtection) -> Result<(), StoreError> {
        self.catch_up(policy)?;
        let next = self.paths.next_key();
        let key = self.paths.create_key(&next, protection)?;
        self.guard.admit(&self.key, &key, policy.serial)?;
        self.snapshot = Ok(write_snapshot(&self.paths, &key, policy)?);
        self.key = key;
        self.rebuild_index(policy);
        files::rename(&next, &self.paths.key).map_err(failed("rename", &next))?;
        Ok(self.guard.reset(&self.key, policy.serial)?)
    }

    pub(crate) fn paths(&self) -> &StorePaths {
        &self.paths
    }

    pub(crate) fn is_key_sealed(&self) -> bool {
        self.key.is_sealed
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let unwritable = match (&self.snapshot, &self.index) {
            _ if self.overflow.is_some() => Some(
                "the disk is full or read-only, so the latest changes are in force but would be lost at a reboot; \
                 binauthd saves them as soon as it can".into(),
            ),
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
            .chain(self.loss.as_ref().map(Loss::to_string))
            .chain(unwritable)
    }
}

fn write_snapshot(paths: &StorePaths, key: &Key, policy: &Policy) -> Result<Snapshot, StoreError> {
    let snapshot = Snapshot::write(&paths.snapshot(), key, policy)
        .map_err(failed("write", &paths.snapshot()))?;
    let _ = snapshot.reserve(0);
    Ok(snapshot)
}
