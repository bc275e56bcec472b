//! `binauth events`: sends the history, and then new events as they come.

use std::{
    io::{BufWriter, Write},
    os::unix::net::UnixStream,
    sync::mpsc::RecvTimeoutError,
    time::Duration,
};

use anyhow::bail;
use jiff::Timestamp;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::caller::Caller;
use crate::{
    control::{Event, protocol::Reply, wire},
    daemon::events::Events,
};

/// How often a follower that gets no events is checked for having left.
const HANG_UP_CHECK: Duration = Duration::from_secs(5);

pub(super) fn send(
    events: &Events,
    caller: Caller,
    since: Option<Timestamp>,
    follow: bool,
    stream: &UnixStream,
) -> anyhow::Result<()> {
    let mut writer = BufWriter::new(stream);
    let is_wanted = |event: &Event| {
        (caller.is_root() || event.uid == caller.uid)
            && since.is_none_or(|since| event.time >= since)
    };
    events.flush();
    let (past, live) = events.history.read(follow);
    for event in past.filter(is_wanted) {
        wire::send(&mut writer, &Reply::Item(event))?;
    }
    writer.flush()?;
    let Some(live) = live else { return Ok(()) };
    loop {
        match live.recv_timeout(HANG_UP_CHECK) {
            Ok(event) if is_wanted(&event) => {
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
