//! Ends enforcement while no daemon runs.

use anyhow::{bail, ensure};
use binauth_host::{clock::boot_time, files};
use binauth_kernel::SealMark;
use binauth_policy::{Mode, ModeSetting, paths};

use super::{notices::set_flag, startup};
use crate::{
    enforcer::{
        Environment,
        seal::{self, Seal},
    },
    history::{self, Act},
    store::{Store, StoreError, StorePaths},
};

const SEALED: &str = "this host is sealed; see `binauth unseal --help`, or boot with binauth=audit";

/// Also leaves enforce mode: the policy will go stale, and must not lock anyone out when binauth
/// is installed again. Gives a warning if the store could not take that.
pub fn detach(comment: Option<String>) -> anyhow::Result<Option<String>> {
    let _claim = startup::claim_host()?;
    let audit = ModeSetting::lasting(Mode::Audit);
    let stored = match Store::open(StorePaths::host()) {
        Ok((mut store, mut policy)) => {
            seal::require_own_store(&store, &policy)?;
            let environment = Environment::read()?;
            let seal = Seal::in_force(&policy, &environment)?;
            ensure!(
                seal.is_none_or(|seal| boot_time() < seal.lifted_until(&environment)),
                SEALED
            );
            let delta = policy.plan_mode(audit);
            history::commit_without_daemon(&mut store, &mut policy, Act::Detach, delta, comment)
        }
        Err(error @ StoreError::InUse) => return Err(error.into()),
        Err(_) if !SealMark::all().is_empty() => bail!(SEALED),
        Err(StoreError::Absent) if StorePaths::host().noted_mode().is_none() => Ok(()),
        Err(error) => {
            let _ = StorePaths::host().note_mode(audit);
            history::note_without_store(&StorePaths::host(), Act::Detach, comment);
            Err(error.into())
        }
    };
    binauth_kernel::detach()?;
    set_flag(paths::BOOT_CLEARED, true)?;
    for stale in [paths::FALLBACK, paths::DAEMON_NOTICE, paths::BOOT_NOTICE] {
        files::remove(stale.as_ref())?;
    }
    Ok(stored.err().map(|error| {
        format!("the mode in the store is unchanged, and applies once that can be used: {error:#}")
    }))
}
