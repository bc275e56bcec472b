//! Where the store's files are, and the lock on them.

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
};

use binauth_host::files;
use binauth_policy::paths;

use super::{
    error::{StoreError, failed},
    key::Key,
    snapshot::Snapshot,
};

/// What keeps a new host key from whoever can read the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyProtection {
    TpmIfPresent,
    FileOnly,
}

#[derive(Clone, Debug)]
pub struct StorePaths {
    pub directory: PathBuf,
    pub key: PathBuf,
    pub tpm: PathBuf,
    /// On another filesystem than the store, which may be full or read-only.
    pub scratch: PathBuf,
}

pub(super) struct Lock(File);

impl Drop for Lock {
    /// Closing is not enough while a child that another thread is starting shares the descriptor.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl StorePaths {
    pub fn host() -> Self {
        Self {
            directory: paths::STORE_DIR.into(),
            key: paths::KEY.into(),
            tpm: paths::TPM.into(),
            scratch: paths::STORE_SCRATCH.into(),
        }
    }

    pub fn hold_a_store(&self) -> bool {
        self.snapshot().exists() || self.index().exists()
    }

    /// Beside the store, so that it stays when a damaged one is set aside.
    pub(crate) fn history(&self) -> PathBuf {
        self.directory.with_file_name("history")
    }

    pub(super) fn snapshot(&self) -> PathBuf {
        self.directory.join("snapshot")
    }

    pub(super) fn index(&self) -> PathBuf {
        self.directory.join("sled")
    }

    pub(super) fn overflow(&self) -> PathBuf {
        self.scratch.with_file_name("unsaved-snapshot")
    }

    /// Holds the new key while `rekey` rewrites the snapshot.
    pub(super) fn next_key(&self) -> PathBuf {
        self.key.with_added_extension("new")
    }

    pub(super) fn lock(&self) -> Result<Lock, StoreError> {
        let directory = File::open(&self.directory).map_err(failed("open", &self.directory))?;
        match directory.try_lock() {
            Ok(()) => Ok(Lock(directory)),
            Err(TryLockError::WouldBlock) => Err(StoreError::InUse),
            Err(TryLockError::Error(error)) => Err(failed("lock", &self.directory)(error)),
        }
    }

    pub(super) fn create_key(
        &self,
        path: &Path,
        protection: KeyProtection,
    ) -> Result<Key, StoreError> {
        let tpm = Some(&*self.tpm)
            .filter(|tpm| protection == KeyProtection::TpmIfPresent && tpm.exists());
        Key::create(path, tpm).map_err(failed("make the key", path))
    }

    /// The key, after finishing a `rekey` that was cut short.
    pub(super) fn read_key(&self) -> Result<Key, StoreError> {
        let next = self.next_key();
        if Key::read(&next, &self.tpm)
            .is_ok_and(|key| Snapshot::read(&self.snapshot(), &key).is_ok())
        {
            files::rename(&next, &self.key).map_err(failed("rename", &next))?;
        }
        Key::read(&self.key, &self.tpm)
    }
}
