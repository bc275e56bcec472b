//! From the files on disk to proven hooks. Any failure leaves the pinned hooks as they were.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, ensure};
use tracing::{error, warn};

use super::{
    core::{BootSwitch, Core},
    lockout, logging,
    seal::{self, Seal},
};
use crate::{
    bundle,
    config::Config,
    files,
    host::fitness,
    kernel, paths,
    policy::{Edit, Mode, ModeSetting, Policy, State},
    store::{Store, StoreError, StorePaths},
};

const SEALED: &str = "this host is sealed; see `binauth unseal --help`";

fn require_root() -> anyhow::Result<()> {
    ensure!(
        rustix::process::geteuid().is_root(),
        "binauthd must run as root"
    );
    Ok(())
}

pub(super) fn start() -> anyhow::Result<Core> {
    require_root()?;
    let switch = boot_switch();
    if switch != Some(BootSwitch::Off) {
        fitness::require(fitness::settings())?;
    }
    let (mut store, mut policy) = Store::open(StorePaths::host())?;
    seal::require_own_store(&store, &policy)?;
    let (config, config_fault, seal_lifted_until) = match Seal::stored(&policy) {
        Some(seal) if switch.is_none() => seal.resume()?,
        seal => {
            seal.map_or(Ok(()), |_| seal::require_genuine_switch())?;
            config(&policy).map(|(config, fault)| (config, fault, 0))?
        }
    };
    let config = config.with_bundle(&bundle::profiles(&policy)?)?;
    // Not earlier: the store survives a panic of sled.
    logging::abort_on_panic();
    store.warnings().for_each(|warning| warn!("{warning}"));
    let is_first_start =
        mark_started().with_context(|| format!("cannot write to {}", paths::RUN_DIR))?;
    if is_first_start {
        drop_retired_records(&mut store, &mut policy);
    }
    if config_fault.is_none() {
        remember(&config);
    }
    Core::start(
        config,
        config_fault,
        store,
        policy,
        switch,
        seal_lifted_until,
    )
}

/// Hooks that the initramfs attached do not make it one.
pub(super) fn is_restart() -> bool {
    kernel::are_hooks_pinned() && Path::new(paths::STARTED).exists()
}

pub(super) fn boot_switch() -> Option<BootSwitch> {
    match fitness::boot_parameter("binauth")?.as_str() {
        "audit" => Some(BootSwitch::Audit),
        "off" => Some(BootSwitch::Off),
        other => {
            warn!(
                "ignoring binauth={} on the kernel command line; it takes audit or off",
                other.escape_debug()
            );
            None
        }
    }
}

/// A bad configuration stops a restart, which changes nothing. At boot that would leave the host
/// open, so there the last accepted one stands in, and the fault is returned beside it.
fn config(policy: &Policy) -> anyhow::Result<(Config, Option<String>)> {
    let load = || {
        let config = Config::load(paths::CONFIG_DIR.as_ref())?;
        lockout::require_way_out(&config.with_bundle(&bundle::profiles(policy)?)?, policy)?;
        anyhow::Ok(config)
    };
    let fault = match load() {
        Ok(config) => return Ok((config, None)),
        Err(fault) => fault,
    };
    match Config::from_files([paths::ACCEPTED_CONFIG.into()]) {
        Ok(accepted) if !is_restart() => {
            let warning = format!("{fault}; using the last configuration that was accepted");
            error!("{warning}");
            Ok((accepted, Some(warning)))
        }
        _ => Err(fault),
    }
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

/// Says whether this is the first start since boot.
fn mark_started() -> std::io::Result<bool> {
    fs::create_dir_all(paths::RUN_DIR)?;
    fs::set_permissions(paths::RUN_DIR, fs::Permissions::from_mode(0o755))?;
    let is_first = !Path::new(paths::STARTED).exists();
    File::create(paths::STARTED).map(|_| is_first)
}

/// They exist for processes that outlive an upgrade, and none outlives a reboot.
fn drop_retired_records(store: &mut Store, policy: &mut Policy) {
    let retired = policy
        .records()
        .filter(|record| record.state == State::Retired);
    if let Ok(delta) = policy.plan(retired.cloned().map(Edit::Remove))
        && !delta.is_empty()
        && let Err(error) = store.commit(policy, &delta)
    {
        warn!("{error}");
    }
}

/// Also leaves enforce mode: the policy will go stale, and must not lock anyone out when binauth
/// is installed again.
pub(super) fn detach() -> anyhow::Result<()> {
    require_root()?;
    match Store::open(StorePaths::host()) {
        Ok((mut store, mut policy)) => {
            seal::require_own_store(&store, &policy)?;
            if Seal::stored(&policy).is_some_and(|seal| !seal.is_lifted()) {
                ensure!(boot_switch().is_some(), SEALED);
                seal::require_genuine_switch()?;
            }
            let delta = policy.plan_mode(ModeSetting::lasting(Mode::Audit));
            if !delta.is_empty()
                && let Err(error) = store.commit(&mut policy, &delta)
            {
                warn!("the stored mode is still enforce: {error}");
            }
        }
        Err(StoreError::InUse) => {
            anyhow::bail!("binauthd is running; run `systemctl stop binauthd` first")
        }
        Err(_) if !kernel::SealMark::all().is_empty() => anyhow::bail!(SEALED),
        Err(StoreError::Absent) => {}
        Err(error) => warn!("{error}"),
    }
    Ok(kernel::detach()?)
}
