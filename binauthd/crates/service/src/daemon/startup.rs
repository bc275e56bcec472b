//! From the files on disk to proven hooks. Any failure leaves the pinned hooks as they were.

use std::{
    fs::{self, File, TryLockError},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    sync::Arc,
};

use anyhow::{Context, ensure};
use binauth_host::{
    boot::{self, BootSwitch},
    config,
    filesystems::Filesystems,
};
use binauth_kernel::{RunningKernel, SealMark, fitness};
use binauth_policy::{Policy, config::Config, paths};
use binauth_trust::bundle;
use tracing::{error, warn};

use super::{fallback, logging, outlets::Outlets};
use crate::enforcer::{
    Enforcer, Environment, Now, State, Storage, require_way_out,
    seal::{self, Seal},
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
        File::options()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(paths::LOCK)
    };
    let lock = open().with_context(|| format!("cannot write to {}", paths::RUN_DIR))?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => {
            anyhow::bail!("binauthd is already running; `systemctl stop binauthd` stops it")
        }
        locked => Ok(locked.map(|()| lock)?),
    }
}

pub(super) fn start(
    kernel: RunningKernel,
    is_boot: bool,
    build_fallback: fallback::Builder,
    outlets: Arc<Outlets>,
) -> anyhow::Result<Enforcer<RunningKernel>> {
    let environment = Environment::read().context("cannot tell which boot this is")?;
    // In a held boot the daemon runs even without hooks, so that the package manager can install
    // the kernel or the binauth that mends things, and have it enrolled.
    let may_lack_hooks = boot::is_held() && !binauth_kernel::are_hooks_pinned();
    // First, since it notes the mode, by which a failed start holds the boot or not.
    let opened = fallback::open_store();
    if environment.switch != Some(BootSwitch::Off) && !may_lack_hooks {
        fitness::require(fitness::settings())?;
    }
    let (storage, policy) = match opened {
        Ok((store, policy)) => {
            seal::require_own_store(&store, &policy)?;
            (Storage::Store(store.into()), policy)
        }
        // The attached hooks still have the real policy.
        Err(error) if environment.is_restart || !SealMark::all().is_empty() => {
            return Err(error.into());
        }
        Err(error) => fallback::fall_back(error, build_fallback)?,
    };
    let state = first_state(environment, &storage, &policy)?;
    // Not earlier: the store survives a panic of sled.
    logging::abort_on_panic();
    for warning in storage.status().warnings {
        warn!("{warning}");
    }
    let accepted = config::from_files([paths::ACCEPTED_CONFIG.into()]);
    if state.config_fault.is_none() {
        config::remember(&state.config);
    }
    let mut enforcer = Enforcer::new(kernel, storage, policy, state, Now::read());
    enforcer.announce = Box::new(move |entry| outlets.announce_change(entry));
    let attached = enforcer.attach_first_hooks();
    // Not without hooks: any change would then take the seal's mark from the pinned ones.
    if let (Ok(earlier), Ok(())) = (accepted, &attached) {
        enforcer.note_settings(earlier, Now::read());
    }
    if !may_lack_hooks {
        attached?;
    }
    enforcer.do_housekeeping(is_boot, Now::read());
    // Only now, so that a start that fails leaves the work of a boot to the next.
    File::create(paths::STARTED).with_context(|| format!("cannot write {}", paths::STARTED))?;
    Ok(enforcer)
}

fn first_state(
    environment: Environment,
    storage: &Storage,
    policy: &Policy,
) -> anyhow::Result<State> {
    let seal = Seal::in_force(policy, &environment)?;
    let (config, config_fault) = match &seal {
        Some(seal) => sealed_config(seal)?,
        None => config_from_files(&environment, storage, policy)?,
    };
    let config = with_bundle(&config, storage, policy)?;
    let filesystems = Filesystems::read(&config).context("cannot read the mount table")?;
    let mut state = State::new(environment, config, filesystems);
    state.config_fault = config_fault;
    state.seal_lifted_until = seal.map_or(0, |seal| seal.lifted_until(&state.environment));
    Ok(state)
}

/// With a warning if that is not the one on disk.
fn sealed_config(seal: &Seal) -> anyhow::Result<(Config, Option<String>)> {
    let config = Config::from_text(&seal.config).context("cannot use the sealed configuration")?;
    let is_on_disk =
        config::load(paths::CONFIG_DIR.as_ref()).is_ok_and(|on_disk| on_disk == config);
    let warning = "the configuration on disk is not the sealed one, and is not in force";
    Ok((config, (!is_on_disk).then(|| warning.into())))
}

/// A bad configuration stops a restart, which changes nothing. At boot that would leave the host
/// open, so there another stands in, and the fault is returned beside it.
fn config_from_files(
    environment: &Environment,
    storage: &Storage,
    policy: &Policy,
) -> anyhow::Result<(Config, Option<String>)> {
    let check = |config: &Config| {
        let whole = with_bundle(config, storage, policy)?;
        // The fallback is never sealed, and so needs no key to unseal it.
        if !storage.is_fallback() {
            require_way_out(&whole, policy.into(), environment)?;
        }
        anyhow::Ok(())
    };
    let loaded = config::load(paths::CONFIG_DIR.as_ref()).map_err(anyhow::Error::from);
    let fault = match loaded.and_then(|config| check(&config).map(|()| config)) {
        Ok(config) => return Ok((config, None)),
        Err(fault) if environment.is_restart => return Err(fault),
        Err(fault) => fault,
    };
    let (config, stand_in) = config::stand_in(|config| check(config).is_ok());
    let warning = format!("{fault}; using {stand_in}");
    error!("{warning}");
    Ok((config, Some(warning)))
}

/// The fallback has no bundle, and takes the profiles of the last one from their copy.
fn with_bundle(config: &Config, storage: &Storage, policy: &Policy) -> anyhow::Result<Config> {
    if storage.is_fallback() {
        Ok(config::with_bundle_in_force(config.clone())?)
    } else {
        Ok(config.with_bundle(&bundle::profiles(policy.into())?)?)
    }
}
