//! Why the store, or one copy of it, cannot be used.

use std::{
    io,
    path::{Path, PathBuf},
};

use binauth_host::tpm::TpmError;

use super::FORMAT_VERSION;

const START_AFRESH: &str =
    "`binauth init --reset`, and then `binauth restore FILE` if you have a backup";

/// What is wrong with one copy.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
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
    pub(super) fn check_version(version: u32) -> Result<(), Self> {
        if version == FORMAT_VERSION {
            Ok(())
        } else {
            Err(Self::Version(version))
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("this host has no stored policy; run `binauth init`")]
    Absent,
    #[error("the store is in use: binauthd is already running")]
    InUse,
    #[error(
        "the store cannot be trusted: the snapshot {snapshot}, and the sled copy {index}. \
         Run {START_AFRESH}"
    )]
    Unusable { snapshot: Fault, index: Fault },
    #[error("{0}. If you know why, and trust the store, run `binauth init --accept-store`")]
    RejectedByTpm(Mismatch),
    #[error(
        "cannot use the host key {}: {error}. Put that right and run `binauth init`. If the key \
         is lost, run {START_AFRESH}",
        path.display()
    )]
    Key { path: PathBuf, error: io::Error },
    #[error(
        "the host key is sealed to a TPM, and {0}. If that TPM is gone for good, run {START_AFRESH}"
    )]
    Unseal(TpmError),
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

impl StoreError {
    /// Whether the TPM is late or busy, so that the store may yet open by itself.
    pub(crate) fn awaits_tpm(&self) -> bool {
        matches!(self, Self::Unseal(error) | Self::RejectedByTpm(Mismatch::Tpm(error)) if error.may_pass())
    }
}

pub(super) fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> StoreError {
    move |error| StoreError::Io {
        action,
        path: path.into(),
        error,
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Mismatch {
    #[error("the store was rolled back: its serial is {stored}, and the TPM counted {counted}")]
    RolledBack { stored: u64, counted: u64 },
    #[error("the host key was replaced: the TPM remembers another")]
    OtherKey,
    #[error("the TPM has lost its count of the store's changes")]
    Lost,
    #[error("the store cannot be checked for a roll-back: {0}")]
    Tpm(TpmError),
}
