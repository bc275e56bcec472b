//! `binauth attest`: reports on the measurement list, and adds files to it on request.

use std::{fs, os::fd::AsRawFd};

use anyhow::{Context, ensure};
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
    let file = caller.local_file(&daemon.enforcer.fresh_state().filesystems, descriptor)?;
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
