//! The hooks before and after a transaction of apt, dpkg, dnf or rpm.

use std::{
    env,
    ffi::OsStr,
    io::{self, BufRead},
    os::unix::{ffi::OsStrExt, process::parent_id},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use binauth_host::{config, files, scan_file};
use binauth_policy::{paths, software::Manager};
use binauth_service::control::Client;
use binauth_sources::{
    archive::Archive,
    database::Phase,
    host_built, installed,
    transaction::{DpkgCommand, IN_TRANSIT, Incoming, Provenance, Spool, Unstarted, apt::Plan},
};
use rayon::prelude::*;

use super::daemon::{apply, daemon, daemon_for};
use crate::cli::{exit::Stop, packages, unlisted};

/// The process ID of a dnf 4 whose own plugin has announced its transaction.
const ANNOUNCED: &str = "BINAUTH_ANNOUNCED_BY";

pub(super) fn before_apt(plan: &Plan) -> anyhow::Result<()> {
    if !plan.is_for_this_host() {
        return Ok(());
    }
    let Some(client) = daemon_for(&plan.archives)? else {
        return Ok(());
    };
    let spool = plan
        .dpkg_finds(paths::STAND_INS)
        .then(|| Spool::create(paths::SPOOL.as_ref()));
    let open = |path: &Path| match &spool {
        Some(Ok(spool)) => spool.read(path),
        _ => Archive::open(path),
    };
    let mut incoming = packages::read_with(open, &plan.archives, Provenance::Unsigned)?;
    let digests = plan
        .archives
        .par_iter()
        .map(|path| Ok(scan_file::measure(path)?.0));
    let digests: Vec<_> = digests.collect::<io::Result<_>>()?;
    let signed = plan.signed(&digests.iter().copied().collect())?;
    for (new, digest) in incoming.iter_mut().zip(&digests) {
        if signed.contains(digest) {
            new.provenance = Provenance::Signed;
        }
    }
    if client.status()?.sealed {
        keep_upgrades_in_place(&mut incoming)?;
    }
    announce(&client, &incoming, &plan.removals)
}

pub(super) fn before_dpkg(command: &DpkgCommand) -> anyhow::Result<()> {
    let DpkgCommand { archives, removals } = command;
    if archives.is_empty() && removals.is_empty() {
        return Ok(());
    }
    let Some(client) = daemon_for(archives)? else {
        return Ok(());
    };
    let mut incoming = packages::read(archives, Provenance::Unsigned)?;
    let mut outgoing = &removals[..];
    if client.status()?.sealed {
        keep_upgrades_in_place(&mut incoming)?;
        outgoing = &[];
    }
    announce_unless_prepared(&client, &incoming, outgoing)
}

/// Each entry is `signed PATH` or `unsigned PATH`, and ends with a NUL.
pub(super) fn before_rpm() -> anyhow::Result<()> {
    if env::var_os(ANNOUNCED).is_some_and(|pid| pid == *parent_id().to_string()) {
        return Ok(());
    }
    let (mut signed, mut unsigned) = (Vec::new(), Vec::new());
    for entry in io::stdin().lock().split(0) {
        let entry = entry?;
        let path = |word| Some(OsStr::from_bytes(entry.strip_prefix(word)?).into());
        match path(&b"signed "[..]) {
            Some(path) => signed.push(path),
            None => unsigned.push(path(b"unsigned ").context("only rpm can call this hook")?),
        }
    }
    match read_rpms(&signed, &unsigned)? {
        Some((client, incoming)) => announce_unless_prepared(&client, &incoming, &[]),
        None => Ok(()),
    }
}

/// The administrator or a bundle may have vouched for an unsigned file already.
fn announce_unless_prepared(
    client: &Client,
    incoming: &[Incoming],
    outgoing: &[String],
) -> anyhow::Result<()> {
    let edits = packages::prepare(client, incoming, outgoing)?;
    if packages::are_prepared(client, &edits)? {
        return Ok(());
    }
    require_signatures(incoming)?;
    apply(edits)
}

/// The seal would decline records that let code move, and with them every upgrade of a package
/// such as perl-base, whose scripts made their moves when it was installed.
fn keep_upgrades_in_place(incoming: &mut [Incoming]) -> anyhow::Result<()> {
    let installed = installed::packages(Manager::Dpkg)?;
    for new in incoming {
        new.may_move_code = !installed
            .iter()
            .any(|(old, phase)| old.name == new.archive.package.name && *phase == Phase::Installed);
    }
    Ok(())
}

/// What cannot be removed now is removed by the next transaction.
pub(super) fn empty_spool() {
    let _ = files::remove(paths::SPOOL.as_ref());
}

pub(super) fn before_dnf(signed: &[PathBuf], unsigned: &[PathBuf]) -> anyhow::Result<()> {
    match read_rpms(signed, unsigned)? {
        Some((client, incoming)) => announce(&client, &incoming, &[]),
        None => Ok(()),
    }
}

fn read_rpms(
    signed: &[PathBuf],
    unsigned: &[PathBuf],
) -> anyhow::Result<Option<(Client, Vec<Incoming>)>> {
    let Some(client) = daemon_for(&[signed, unsigned].concat())? else {
        return Ok(None);
    };
    let mut incoming = packages::read(signed, Provenance::Signed)?;
    incoming.extend(packages::read(unsigned, Provenance::Unsigned)?);
    // The seal would decline records that let a relocatable package's code move.
    let is_sealed = client.status()?.sealed;
    for new in &mut incoming {
        new.may_move_code = !is_sealed;
    }
    Ok(Some((client, incoming)))
}

fn announce(client: &Client, incoming: &[Incoming], outgoing: &[String]) -> anyhow::Result<()> {
    require_signatures(incoming)?;
    apply(packages::prepare(client, incoming, outgoing)?)
}

fn require_signatures(incoming: &[Incoming]) -> anyhow::Result<()> {
    let unsigned = incoming
        .iter()
        .filter(|new| new.provenance == Provenance::Unsigned);
    let unsigned: Vec<_> = unsigned.map(|new| &*new.archive.package.name).collect();
    if !unsigned.is_empty() && config::in_force()?.packages.require_signed {
        bail!(Stop::Declined(format!(
            "packages.require_signed is set, and no verified signature covers {}",
            unsigned.join(", ")
        )));
    }
    Ok(())
}

pub(super) fn settle(manager: Manager, unstarted: Unstarted) -> anyhow::Result<()> {
    let Some(client) = daemon()? else {
        return Ok(());
    };
    let records = client.records_beside(&[manager.name(), IN_TRANSIT])?;
    // DKMS calls no hook of its own when it builds for a new kernel.
    let built = unlisted::update(&client, host_built::dkms_modules());
    apply(packages::settle(records, manager, unstarted)?)?;
    apply(built?)
}
