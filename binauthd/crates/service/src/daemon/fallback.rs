//! Opens the store or, if it cannot be used, has a policy worked out from the host itself.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::Context;
use binauth_policy::{Mode, ModeSetting, Policy};
use sd_notify::NotifyState;

use super::notices::tell_systemd;
use crate::{
    enforcer::Storage,
    store::{Store, StoreError, StorePaths},
};

/// Services that no package owns fail under the fallback, so a late TPM is worth a wait.
const TPM_TIMEOUT: Duration = Duration::from_secs(20);
const TPM_PAUSE: Duration = Duration::from_millis(500);
/// For hashing every package on a slow disk.
const BUILD_TIMEOUT: Duration = Duration::from_secs(3600);

/// Works out the fallback policy for a mode. The program supplies it, since it reads packages.
pub type Builder = fn(ModeSetting) -> anyhow::Result<Policy>;

pub(super) fn open_store() -> Result<(Store, Policy), StoreError> {
    let deadline = Instant::now() + TPM_TIMEOUT;
    loop {
        match Store::open(StorePaths::host()) {
            Err(error) if error.awaits_tpm() && Instant::now() < deadline => {
                thread::sleep(TPM_PAUSE)
            }
            opened => return opened,
        }
    }
}

/// Whether the TPM that the store was waiting for has answered.
pub(super) fn has_tpm_answered() -> bool {
    !Store::peek(&StorePaths::host()).is_err_and(|error| error.awaits_tpm())
}

/// Fails with `cause` if that is no damage: the host was never set up, or a daemon runs.
pub(super) fn fall_back(cause: StoreError, build: Builder) -> anyhow::Result<(Storage, Policy)> {
    let paths = StorePaths::host();
    let setting = match (&cause, paths.noted_mode()) {
        (StoreError::InUse, _) | (StoreError::Absent, None) => return Err(cause.into()),
        (_, Some(setting)) => setting,
        // Only tampering takes both notes of the mode along with the store.
        (_, None) => {
            let enforce = ModeSetting::lasting(Mode::Enforce);
            let _ = paths.note_mode(enforce);
            enforce
        }
    };
    tell_systemd(NotifyState::ExtendTimeoutUsec(
        BUILD_TIMEOUT.as_micros() as u32
    ));
    let policy =
        build(setting).with_context(|| format!("{cause}. There is no fallback policy either"))?;
    Ok((Storage::Fallback { cause, paths }, policy))
}
