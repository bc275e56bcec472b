//! `binauth events`: sends what is stored, and then new events as they come.

use std::{
    io::{BufWriter, Write},
    os::unix::net::UnixStream,
    sync::mpsc::RecvTimeoutError,
    time::Duration,
};

use anyhow::bail;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::caller::Caller;
use crate::{
    control::{Event, EventFilter, protocol::Reply, wire},
    daemon::context::Daemon,
};

/// How often a follower that gets no events is checked for having left.
const HANG_UP_CHECK: Duration = Duration::from_secs(5);

pub(super) fn send(
    daemon: &Daemon,
    caller: Caller,
    filter: &EventFilter,
    follow: bool,
    stream: &UnixStream,
) -> anyhow::Result<()> {
    let mut writer = BufWriter::new(stream);
    let for_caller = |mut event: Event| {
        if !caller.is_root() {
            event.arguments.clear();
        }
        ((caller.is_root() || event.uid == caller.uid) && filter.admits(&event)).then_some(event)
    };
    let (past, live) = if filter.runs {
        daemon.runs.flush(&daemon.enforcer, &daemon.events);
        daemon.runs.log.read(follow)
    } else {
        daemon.events.flush();
        daemon.events.log.read(follow)
    };
    for event in past.filter_map(for_caller) {
        wire::send(&mut writer, &Reply::Item(event))?;
    }
    writer.flush()?;
    let Some(live) = live else { return Ok(()) };
    loop {
        match live.recv_timeout(HANG_UP_CHECK).map(for_caller) {
            Ok(Some(event)) => {
                wire::send(&mut writer, &Reply::Item(event))?;
                writer.flush()?;
            }
            Err(RecvTimeoutError::Disconnected) => bail!("events came faster than they were read"),
            Err(RecvTimeoutError::Timeout) if has_hung_up(stream)? => return Ok(()),
            _ => {}
        }
    }
}

fn has_hung_up(stream: &UnixStream) -> rustix::io::Result<bool> {
    // With no events asked for, poll reports only a hang-up or an error.
    Ok(poll(
        &mut [PollFd::new(stream, PollFlags::empty())],
        Some(&Timespec::default()),
    )? > 0)
}
