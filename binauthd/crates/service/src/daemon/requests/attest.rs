//! `binauth attest`: reports on the measurement list, and adds files to it on request.

use std::{
    fs::{self, File},
    io::Seek,
    os::fd::AsRawFd,
};

use anyhow::{Context, ensure};
use binauth_host::inspect;
use binauth_kernel::Canary;
use binauth_policy::RawPath;

use super::caller::Caller;
use crate::{
    attest::{Entry, Kind, Nonce, Report},
    daemon::{context::Daemon, measure},
};

/// Covers whatever ran before it was asked for.
pub(super) fn report(daemon: &Daemon, nonce: Option<&Nonce>) -> anyhow::Result<Report> {
    ensure!(
        daemon.events.flush_measurements(),
        "binauthd is behind with its events; try again"
    );
    if daemon.enforcer.canary() == Canary::Unnoticed {
        daemon.measurer.gap(measure::NO_HOOKS);
    }
    measure::note_state(&daemon.measurer, &daemon.enforcer);
    daemon.measurer.report(nonce)
}

/// Measures a file that the caller has open.
pub(super) fn measure_file(
    daemon: &Daemon,
    caller: Caller,
    descriptor: i32,
) -> anyhow::Result<Entry> {
    let has_room = daemon
        .measurer
        .with_list(|list| Ok(list.has_room_for_request(caller.uid)))?;
    ensure!(
        has_room,
        "the measurement list takes no more requests from you until the next boot"
    );
    let file = local_file(daemon, caller, descriptor)?;
    let entry = Entry {
        path: Some(RawPath::from(fs::read_link(format!(
            "/proc/self/fd/{}",
            file.as_raw_fd()
        ))?)),
        uid: Some(caller.uid),
        ..Entry::new(Kind::Requested, Some(caller.hash(file)?))
    };
    daemon.events.flush_measurements();
    daemon
        .measurer
        .with_list(|list| Ok(list.add(entry.clone())?))?;
    daemon
        .measurer
        .extend()
        .context("the file is in the list, but the PCR does not cover it")?;
    Ok(entry)
}

/// The caller's own open file, so that it proves the right to read. Others could stall the daemon,
/// or, as in /proc, show it more than they show the caller.
fn local_file(daemon: &Daemon, caller: Caller, descriptor: i32) -> anyhow::Result<File> {
    const OTHER: &str = "only regular files on local filesystems are measured";
    let device = inspect::place_of_descriptor(caller.pid, descriptor)?.device;
    let magic = daemon
        .enforcer
        .state()
        .filesystems
        .magic(device)
        .context(OTHER)?;
    let mut file = caller.descriptor(descriptor)?;
    ensure!(
        rustix::fs::fstatfs(&file)?.f_type as u32 == magic && file.metadata()?.is_file(),
        OTHER
    );
    file.rewind()?;
    Ok(file)
}
