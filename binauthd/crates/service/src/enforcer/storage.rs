//! Where the policy in force is kept: in the store or, while that cannot be used, nowhere.

use binauth_policy::{Delta, Policy};
use tracing::warn;

use super::Refusal;
use crate::{
    history::{self, Account, History},
    store::{Store, StoreError, StorePaths, Urgency},
};

pub(crate) enum Storage {
    Store(Box<Store>),
    /// The policy was worked out from the host itself. The store's files are left as they are.
    Fallback {
        cause: StoreError,
        paths: StorePaths,
    },
}

#[derive(Clone, Debug, Default)]
pub(crate) struct StorageStatus {
    /// Why the store cannot be used, if so.
    pub(crate) fallback: Option<String>,
    /// The store may yet open, once the TPM answers.
    pub(crate) awaits_tpm: bool,
    pub(crate) is_key_sealed: bool,
    pub(crate) warnings: Vec<String>,
}

impl Storage {
    pub(crate) fn is_fallback(&self) -> bool {
        matches!(self, Self::Fallback { .. })
    }

    pub(super) fn store(&mut self) -> Result<&mut Store, Refusal> {
        match self {
            Self::Store(store) => Ok(store),
            Self::Fallback { cause, .. } => Err(Refusal::Fallback(cause.to_string())),
        }
    }

    pub(super) fn history(&self) -> History {
        History::beside(match self {
            Self::Store(store) => store.paths(),
            Self::Fallback { paths, .. } => paths,
        })
    }

    /// As [`history::commit`]. The fallback takes only the mode, which is the way out, and settings.
    pub(super) fn append(
        &mut self,
        policy: &Policy,
        delta: &mut Delta,
        account: &Account,
        urgency: Urgency,
    ) -> anyhow::Result<()> {
        let history = self.history();
        match self {
            Self::Fallback { paths, .. } if !delta.changes_content() => {
                if let Some(Err(error)) = delta.new_mode().map(|setting| paths.note_mode(setting)) {
                    warn!("the new mode lasts only until binauthd restarts: {error}");
                }
                if let Err(error) = history.add_unchained(&account.entry) {
                    warn!("cannot add the change to the history: {error}");
                }
                Ok(())
            }
            _ => history::commit(self.store()?, policy, delta, account, urgency),
        }
    }

    pub(crate) fn status(&self) -> StorageStatus {
        match self {
            Self::Store(store) => StorageStatus {
                is_key_sealed: store.is_key_sealed(),
                warnings: store.warnings().collect(),
                ..StorageStatus::default()
            },
            Self::Fallback { cause, .. } => StorageStatus {
                fallback: Some(cause.to_string()),
                awaits_tpm: cause.awaits_tpm(),
                is_key_sealed: false,
                warnings: vec![format!(
                    "a fallback policy is in force, which allows only installed packages and what \
                     logging in needs, because {cause}"
                )],
            },
        }
    }
}
