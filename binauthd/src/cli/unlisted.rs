//! The edits for what neither dpkg nor rpm lists, and is installed all the same: DKMS's modules,
//! kdump's images and snaps.

use std::collections::BTreeSet;

use anyhow::bail;
use binauth_common::profile::Features;
use binauth_host::{config, filesystems::host_mounts};
use binauth_policy::{Edit, RawPath, Record, State};
use binauth_service::control::Client;
use binauth_sources::{
    host_built::{self, DKMS, KDUMP},
    snap::{self, Snap},
    transaction::Provenance,
};

use super::{exit::Stop, modules::check_module_imports, output::warn, revoked::Revoked};

const SOURCES: [&str; 3] = [DKMS, KDUMP, snap::SOURCE];

/// For all that is there now, as when a host is first enrolled.
pub(super) fn all(client: &Client) -> anyhow::Result<Vec<Edit>> {
    let mut found = [host_built::dkms_modules(), host_built::kdump_images()].concat();
    let mounts = host_mounts()?;
    for snap in Snap::among(mounts.iter().map(|mount| &*mount.point)) {
        found.extend(snap.records()?);
    }
    if found.is_empty() {
        return Ok(Vec::new());
    }
    update(client, found)
}

/// For a snap that snapd is about to mount.
pub(super) fn snap(client: &Client, snap: &Snap) -> anyhow::Result<Vec<Edit>> {
    if snap.provenance() == Provenance::Unsigned && config::in_force()?.packages.require_signed {
        bail!(Stop::Declined(format!(
            "packages.require_signed is set, and no store has signed the snap {}",
            snap.name
        )));
    }
    snap.mount()?;
    update(client, snap.records()?)
}

/// Enrols what was `found`, and withdraws what such sources have removed since.
pub(super) fn update(client: &Client, mut found: Vec<Record>) -> anyhow::Result<Vec<Edit>> {
    let mut enrolled = BTreeSet::from_iter(client.records_beside(&SOURCES)?);
    let paths: Vec<_> = found.iter().map(|new| new.path.clone()).collect();
    for paths in paths.chunks(1000) {
        enrolled.extend(client.records_under(paths)?);
    }
    let paths: BTreeSet<&RawPath> = found.iter().map(|new| &new.path).collect();
    let (same_path, others): (Vec<_>, Vec<_>) = enrolled
        .iter()
        .filter(|old| old.state == State::Current && !old.is_temporary())
        .partition(|old| paths.contains(&old.path));
    let gone = others.into_iter().filter(|old| is_gone(old));
    let mut edits: Vec<_> = gone.cloned().map(Edit::Remove).collect();
    let known: BTreeSet<_> = same_path
        .iter()
        .map(|old| (&old.path, old.sha256))
        .collect();
    found.retain(|new| !known.contains(&(&new.path, new.sha256)) && is_harmless(new));
    let new: BTreeSet<_> = found.iter().map(|new| &new.path).collect();
    let replaced = same_path.into_iter().filter(|old| new.contains(&old.path));
    // A package's module that DKMS has set aside comes back when DKMS removes its own.
    edits.extend(
        replaced
            .filter(|old| is_ours(old))
            .cloned()
            .map(Edit::Remove),
    );
    if !found.is_empty() {
        edits.extend(found.into_iter().map(Edit::Add));
        Revoked::read(client)?.withhold(&mut edits);
    }
    Ok(edits)
}

fn is_ours(record: &Record) -> bool {
    SOURCES.contains(&&*record.origin.source)
}

fn is_gone(record: &Record) -> bool {
    let path = record.path.as_path();
    match &*record.origin.source {
        snap::SOURCE => Snap::holding(path).is_none(),
        _ => is_ours(record) && path.try_exists().is_ok_and(|exists| !exists),
    }
}

/// One module that needs the administrator's consent must not hold the rest back.
fn is_harmless(record: &Record) -> bool {
    let Err(objection) = check_module_imports([record], &[]) else {
        return true;
    };
    // Where no profile checks modules, it loads without a record.
    if config::in_force().is_ok_and(|config| config.profiles.features.has_any(Features::KERNEL)) {
        let objection = format!("{objection:#}");
        let (reason, _advice) = objection.rsplit_once('\n').unwrap_or((&objection, ""));
        warn(format_args!(
            "warning: not enrolled: {reason}\nTo allow it, use `binauth enroll --allow-imports`, or \
             allowed_module_imports in the configuration."
        ));
    }
    false
}
