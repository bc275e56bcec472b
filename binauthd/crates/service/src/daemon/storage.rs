//! Where the policy in force comes from: the store or, while that cannot be used, a fallback that
//! is worked out from the host itself and never stored.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::Context;
use binauth_policy::{Delta, Mode, ModeSetting, Policy};
use sd_notify::NotifyState;
use tracing::warn;

use crate::{
    control::protocol::Declined,
    store::{Store, StoreError, StorePaths},
};

/// Services that no package owns fail under the fallback, so a late TPM is worth a wait.
const TPM_TIMEOUT: Duration = Duration::from_secs(20);
const TPM_PAUSE: Duration = Duration::from_millis(500);
/// For hashing every package on a slow disk.
const FALLBACK_TIMEOUT: Duration = Duration::from_secs(3600);

/// Works the fallback policy out, for a mode.
pub type Fallback = fn(ModeSetting) -> anyhow::Result<Policy>;

pub(super) enum Storage {
    Store(Box<Store>),
    /// Why the store cannot be used. Its files are left as they are.
    Fallback(StoreError),
}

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

impl Storage {
    /// Fails with `cause` if that is no damage: the host was never set up, or a daemon runs.
    pub(super) fn fall_back(
        cause: StoreError,
        fallback: Fallback,
    ) -> anyhow::Result<(Self, Policy)> {
        let setting = match (&cause, StorePaths::host().noted_mode()) {
            (StoreError::InUse, _) | (StoreError::Absent, None) => return Err(cause.into()),
            (_, Some(setting)) => setting,
            // Only tampering takes both notes along with the store.
            (_, None) => {
                let enforce = ModeSetting::lasting(Mode::Enforce);
                let _ = StorePaths::host().note_mode(enforce);
                enforce
            }
        };
        let timeout = FALLBACK_TIMEOUT.as_micros() as u32;
        super::notify(&[NotifyState::ExtendTimeoutUsec(timeout)]);
        let policy = fallback(setting)
            .with_context(|| format!("{cause}. There is no fallback policy either"))?;
        Ok((Self::Fallback(cause), policy))
    }

    pub(super) fn is_fallback(&self) -> bool {
        matches!(self, Self::Fallback(_))
    }

    pub(super) fn awaits_tpm(&self) -> bool {
        matches!(self, Self::Fallback(cause) if cause.awaits_tpm())
    }

    pub(super) fn is_key_sealed(&self) -> bool {
        matches!(self, Self::Store(store) if store.is_key_sealed())
    }

    pub(super) fn store(&self) -> Result<&Store, Declined> {
        match self {
            Self::Store(store) => Ok(store),
            Self::Fallback(cause) => Err(declined(cause)),
        }
    }

    pub(super) fn store_mut(&mut self) -> Result<&mut Store, Declined> {
        match self {
            Self::Store(store) => Ok(store),
            Self::Fallback(cause) => Err(declined(cause)),
        }
    }

    /// As [`Store::commit`]. The fallback takes only a change of mode, which is the way out.
    pub(super) fn commit(&mut self, policy: &mut Policy, delta: &Delta) -> anyhow::Result<()> {
        if !self.is_fallback() || delta.changes_content() {
            return Ok(self.store_mut()?.commit(policy, delta)?);
        }
        policy.apply(delta);
        policy.serial = 0;
        if let Err(error) = StorePaths::host().note_mode(policy.mode()) {
            warn!("the new mode lasts only until binauthd restarts: {error}");
        }
        Ok(())
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        match self {
            Self::Store(store) => store.warnings().collect(),
            Self::Fallback(cause) => vec![format!(
                "a fallback policy is in force, which allows only installed packages and what \
                 logging in needs, because {cause}"
            )],
        }
    }
}

fn declined(cause: &StoreError) -> Declined {
    Declined(format!(
        "nothing was changed: the fallback policy is in force, because {cause}"
    ))
}
