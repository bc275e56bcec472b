//! From the files on disk to proven hooks. Any failure leaves the pinned hooks as they were.

use std::{
    fs::{self, File, TryLockError},
    io::Write,
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::Path,
};

use anyhow::{Context, ensure};
use binauth_host::{
    boot::{self, BootSwitch},
    config, files,
};
use binauth_kernel::{SealMark, fitness};
use binauth_policy::{Edit, Policy, State, config::Config, paths};
use binauth_trust::bundle;
use tracing::{error, warn};

use super::{
    core::Core,
    lockout, logging,
    seal::{self, Seal},
    storage::{self, Storage},
};

/// Fails unless the caller is root and no daemon runs. That stays so while the result is open.
pub(super) fn claim_host() -> anyhow::Result<File> {
    ensure!(
        rustix::process::geteuid().is_root(),
        "binauthd must run as root"
    );
    let open = || {
        fs::create_dir_all(paths::RUN_DIR)?;
        fs::set_permissions(paths::RUN_DIR, fs::Permissions::from_mode(0o755))?;
        // Root's alone, or any user could take the lock.
        (File::options().create(true).append(true).mode(0o600)).open(paths::LOCK)
    };
    let lock = open().with_context(|| format!("cannot write to {}", paths::RUN_DIR))?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => {
            anyhow::bail!("binauthd is already running; `systemctl stop binauthd` stops it")
        }
        locked => Ok(locked.map(|()| lock)?),
    }
}

pub(super) fn start(fallback: storage::Fallback) -> anyhow::Result<Core> {
    let switch = boot::switch();
    // First, since it notes the mode, by which a failed start holds the boot or not.
    let opened = storage::open_store();
    if switch != Some(BootSwitch::Off) && !may_lack_hooks() {
        fitness::require(fitness::settings())?;
    }
    let (mut storage, mut policy) = match opened {
        Ok((store, policy)) => {
            seal::require_own_store(&store, &policy)?;
            (Storage::Store(store.into()), policy)
        }
        // The attached hooks still have the real policy.
        Err(error) if is_restart() || !SealMark::all().is_empty() => return Err(error.into()),
        Err(error) => Storage::fall_back(error, fallback)?,
    };
    let (config, config_fault, seal_lifted_until) = match Seal::stored(&policy) {
        Some(seal) if switch.is_none() => seal.resume()?,
        seal => {
            if seal.is_some() {
                seal::require_genuine_switch()?;
            }
            let (config, fault) = config(&storage, &policy)?;
            (config, fault, 0)
        }
    };
    let config = with_bundle(&config, &storage, &policy)?;
    // Not earlier: the store survives a panic of sled.
    logging::abort_on_panic();
    for warning in storage.warnings() {
        warn!("{warning}");
    }
    if !Path::new(paths::STARTED).exists() {
        File::create(paths::STARTED).with_context(|| format!("cannot write {}", paths::STARTED))?;
        drop_retired_records(&mut storage, &mut policy);
    }
    if config_fault.is_none() {
        remember(&config);
    }
    Core::start(
        config,
        config_fault,
        storage,
        policy,
        switch,
        seal_lifted_until,
    )
}

/// Whether a daemon of this boot attached the stored policy, and its hooks are still there.
pub(super) fn is_restart() -> bool {
    binauth_kernel::are_hooks_pinned()
        && Path::new(paths::STARTED).exists()
        && !Path::new(paths::FALLBACK).exists()
}

/// In a held boot the daemon runs even without hooks, so that the package manager can install the
/// kernel or the binauth that mends things, and have it enrolled.
pub(super) fn may_lack_hooks() -> bool {
    boot::is_held() && !binauth_kernel::are_hooks_pinned()
}

/// The fallback has no bundle, and takes the profiles of the last one from their copy.
fn with_bundle(config: &Config, storage: &Storage, policy: &Policy) -> anyhow::Result<Config> {
    if storage.is_fallback() {
        Ok(config::with_bundle_in_force(config.clone())?)
    } else {
        Ok(config.with_bundle(&bundle::profiles(policy)?)?)
    }
}

/// A bad configuration stops a restart, which changes nothing. At boot that would leave the host
/// open, so there another stands in, and the fault is returned beside it.
fn config(storage: &Storage, policy: &Policy) -> anyhow::Result<(Config, Option<String>)> {
    let vet = |config: &Config| {
        let whole = with_bundle(config, storage, policy)?;
        // The fallback is never sealed, and so needs no key to unseal it.
        if !storage.is_fallback() {
            lockout::require_way_out(&whole, policy)?;
        }
        anyhow::Ok(())
    };
    let directory = paths::CONFIG_DIR.as_ref();
    let loaded = config::load(directory).map_err(anyhow::Error::from);
    let fault = match loaded.and_then(|config| vet(&config).map(|()| config)) {
        Ok(config) => return Ok((config, None)),
        Err(fault) if is_restart() => return Err(fault),
        Err(fault) => fault,
    };
    let (config, stand_in) = match config::from_files([paths::ACCEPTED_CONFIG.into()]) {
        Ok(accepted) if vet(&accepted).is_ok() => {
            (accepted, "the last configuration that was accepted")
        }
        _ => (
            config::salvage(directory, |config| vet(config).is_ok()),
            "only the files that have no fault",
        ),
    };
    let warning = format!("{fault}; using {stand_in}");
    error!("{warning}");
    Ok((config, Some(warning)))
}

pub(super) fn remember(config: &Config) {
    for (path, text) in [
        (paths::ACCEPTED_CONFIG, &config.text),
        (paths::BUNDLE_PROFILES, &config.from_bundle),
    ] {
        if fs::read(path).ok().as_deref() != Some(text.as_bytes())
            && let Err(error) =
                files::replace(path.as_ref(), |file| file.write_all(text.as_bytes()))
        {
            warn!("cannot write {path}: {error}");
        }
    }
}

/// They exist for processes that outlive an upgrade, and none outlives a reboot.
fn drop_retired_records(storage: &mut Storage, policy: &mut Policy) {
    let retired = policy
        .records()
        .filter(|record| record.state == State::Retired);
    if let Ok(delta) = policy.plan(retired.cloned().map(Edit::Remove))
        && !delta.is_empty()
        && let Err(error) = storage.commit(policy, &delta)
    {
        warn!("{error}");
    }
}
