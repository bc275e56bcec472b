//! What each request does.

use std::{
    collections::{BTreeSet, HashSet},
    io::{self, BufReader, Write},
    os::unix::net::UnixStream,
    sync::{Arc, MutexGuard},
    time::Duration,
};

use anyhow::ensure;
use binauth_host::sys;
use binauth_kernel::installed_kernel;
use binauth_policy::{Delta, Edit, Item, Origin, Record};
use binauth_trust::bundle;
use jiff::{SignedDuration, Timestamp};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::{Serialize, de::DeserializeOwned};
use tracing::{error, info};

use super::{
    Daemon, bundles, core::Core, events, explain::explain, join::join, lock, lockout::Essentials,
    measure,
};
use crate::{
    control::{
        Event,
        protocol::{Options, Reply, Request, Status, Summary},
        wire,
    },
    store::Sealing,
};

/// The most edits or items in one change.
const MAX_CHANGE: usize = 4_000_000;
/// Work on more items than this leaves enough freed memory to be worth returning.
const LARGE: usize = 1000;

#[derive(Clone, Copy)]
pub(super) struct Caller {
    pub(super) uid: u32,
    pub(super) pid: i32,
}

impl Caller {
    pub(super) fn is_root(self) -> bool {
        self.uid == 0
    }
}

type Connection<'a> = BufReader<&'a UnixStream>;

pub(super) fn handle(
    daemon: &Daemon,
    caller: Caller,
    request: Request,
    connection: &mut Connection<'_>,
) -> anyhow::Result<()> {
    // Answers are encoded first and sent afterwards, so that no slow reader holds the lock.
    let answer = match request {
        Request::Status => encode([status(daemon)]),
        Request::Explain(file) => encode([explain(daemon, caller, file)?]),
        Request::Events { since, follow } => {
            return send_events(daemon, caller, since, follow, connection.get_ref());
        }
        Request::Identify { descriptor } => {
            encode([super::identify::identify(daemon, caller, descriptor)?])
        }
        Request::Attest { nonce } => encode(measure::report(daemon, nonce.as_ref())?.into_parts()),
        Request::Measure { descriptor } => encode([measure::request(daemon, caller, descriptor)?]),
        Request::Records { under } => {
            let core = daemon.core();
            encode(BTreeSet::from_iter(
                under
                    .iter()
                    .flat_map(|path| core.policy.records_under(path)),
            ))
        }
        Request::Items { records: true } => encode(&daemon.core().policy.items),
        Request::Items { records: false } => encode(daemon.core().policy.settings()),
        Request::RefusedEssentials => {
            let core = current(daemon);
            encode(
                Essentials::read(&core)
                    .refused_by(core.view())
                    .into_iter()
                    .map(|(path, _)| path),
            )
        }
        Request::Verify => {
            let core = daemon.core();
            let features = core.config.profiles.features.and(core.features());
            drop(core);
            encode(binauth_kernel::verify(features)?)
        }
        Request::Change { count, options } => {
            let edits = receive_all(connection, count, |edit| match edit {
                Edit::Add(record) | Edit::Replace(record) => Some(record),
                _ => None,
            })?;
            encode([change(daemon, options, |core| {
                if core.is_sealed() && core.has_approved(&edits) {
                    return Ok(Delta::default());
                }
                let edits = bundle::plan::local_edits(&core.policy, edits)?;
                Ok(core.policy.plan(edits)?)
            })?])
        }
        Request::Restore { count, options } => {
            let items = receive_all(connection, count, |item| match item {
                Item::Record(record) => Some(record),
                _ => None,
            })?;
            encode([change(daemon, options, |core| {
                Ok(core.policy.plan_restore(items.into_iter().collect())?)
            })?])
        }
        Request::Mode {
            mode,
            seconds,
            options,
        } => {
            let deadline = seconds.map(|seconds| {
                Timestamp::now().checked_add(SignedDuration::from_secs(seconds.into()))
            });
            let deadline = deadline.transpose()?;
            encode([change(daemon, options, |core| {
                Ok(core
                    .policy
                    .plan_mode(core.policy.mode().then(mode, deadline)))
            })?])
        }
        Request::Bundle { count, options } => encode([bundles::receive(
            daemon,
            receive_all(connection, count, |_| None)?,
            options,
        )?]),
        Request::RemoveBundle(options) => encode([commit(daemon, options, |core| {
            core.require_unsealed()?;
            bundle::plan::remove(&core.policy)
        })?]),
        Request::Undo(options) => encode([change(daemon, options, |core| {
            Ok(core
                .storage
                .store()?
                .last_change()?
                .unwrap_or_default()
                .undoing())
        })?]),
        Request::Rekey(options) => encode([daemon.core().rekey(options, Sealing::IfTpm)?]),
        Request::RekeyWithoutTpm(options) => {
            encode([daemon.core().rekey(options, Sealing::Never)?])
        }
        Request::Challenge { seconds } => encode([daemon.core().challenge(seconds)?]),
        Request::Unseal { signature, options } => {
            encode([daemon.core().unseal(&signature, options)?])
        }
        Request::Seal(options) => encode([daemon.core().reseal(options)?]),
        Request::Join(profile) => return join(daemon, caller, &profile),
        Request::Reload(options) => encode([reload(daemon, options)?]),
    };
    Ok(connection.get_mut().write_all(&answer?)?)
}

fn encode<T: Serialize>(items: impl IntoIterator<Item = T>) -> io::Result<Vec<u8>> {
    let mut lines = Vec::new();
    items
        .into_iter()
        .try_for_each(|item| wire::send(&mut lines, &Reply::Item(item)))?;
    Ok(lines)
}

/// Records of equal origin come to share it, as they do when read from the store.
fn receive_all<T: DeserializeOwned>(
    connection: &mut Connection<'_>,
    count: usize,
    record_in: impl Fn(&mut T) -> Option<&mut Record>,
) -> anyhow::Result<Vec<T>> {
    ensure!(
        count <= MAX_CHANGE,
        "a change may have at most {MAX_CHANGE} items, and this has {count}"
    );
    let mut origins = HashSet::<Arc<Origin>>::new();
    let receive = |_| {
        let mut received = wire::receive(&mut *connection, wire::MAX_LINE)?;
        if let Some(record) = record_in(&mut received) {
            match origins.get(&record.origin) {
                Some(shared) => record.origin = shared.clone(),
                None => drop(origins.insert(record.origin.clone())),
            }
        }
        Ok(received)
    };
    (0..count).map(receive).collect()
}

/// The state, after catching up with whatever the caller did just before asking.
pub(super) fn current(daemon: &Daemon) -> MutexGuard<'_, Core> {
    let mut core = daemon.core();
    core.follow_mounts();
    core.settle_deadline();
    core
}

pub(super) fn status(daemon: &Daemon) -> Status {
    let mut status = current(daemon).status();
    bundles::add_status(daemon, &mut status);
    status.warnings.extend(lock(&daemon.metrics_fault).clone());
    status.warnings.extend(daemon.measurer.warnings());
    status.warnings.extend(installed_kernel::warnings());
    status
}

/// A change on root's word, which must leave the bundle's part alone.
fn change(
    daemon: &Daemon,
    options: Options,
    plan: impl FnOnce(&Core) -> anyhow::Result<Delta>,
) -> anyhow::Result<Summary> {
    commit(daemon, options, |core| {
        let delta = plan(core)?;
        if !delta.is_empty() {
            core.require_unsealed()?;
        }
        bundle::plan::check_local(&core.policy, &delta).map(|()| delta)
    })
}

pub(super) fn commit(
    daemon: &Daemon,
    options: Options,
    plan: impl FnOnce(&Core) -> anyhow::Result<Delta>,
) -> anyhow::Result<Summary> {
    measure::catch_up(daemon);
    let mut core = current(daemon);
    let delta = plan(&core)?;
    let summary = core.commit(&delta, options);
    drop(core);
    if summary.is_ok() && !options.dry_run {
        daemon.warmer.after_enrolment(daemon, &delta);
    }
    if delta.added.len() + delta.removed.len() > LARGE {
        drop(delta);
        sys::release_free_memory();
    }
    summary
}

pub(super) fn reload(daemon: &Daemon, options: Options) -> anyhow::Result<Summary> {
    measure::catch_up(daemon);
    let mut core = current(daemon);
    let summary = core
        .reload(options)
        .inspect_err(|fault| error!("keeping the old configuration: {fault:#}"))?;
    if !options.dry_run {
        daemon.config.send_replace(core.config.clone());
        info!("reloaded the configuration");
    }
    Ok(summary)
}

fn send_events(
    daemon: &Daemon,
    caller: Caller,
    since: Option<Timestamp>,
    follow: bool,
    mut stream: &UnixStream,
) -> anyhow::Result<()> {
    let is_wanted = |event: &Event| {
        (caller.is_root() || event.uid == caller.uid)
            && since.is_none_or(|since| event.time >= since)
    };
    daemon.events.flush();
    let (history, live) = daemon.events.history_and_sequel(follow);
    let mut writer = io::BufWriter::new(stream);
    for event in events::read_history(history).filter(is_wanted) {
        wire::send(&mut writer, &Reply::Item(event))?;
    }
    writer.flush()?;
    while let Some(live) = &live {
        match live.recv_timeout(Duration::from_secs(5)) {
            Ok(event) => stream.write_all(&encode(Some(event).filter(is_wanted))?)?,
            Err(std::sync::mpsc::RecvTimeoutError::Disconnected) => {
                anyhow::bail!("events came faster than they were read")
            }
            // With no events asked for, only a hang-up makes this return 1.
            Err(_)
                if poll(
                    &mut [PollFd::new(stream, PollFlags::empty())],
                    Some(&Timespec::default()),
                )? > 0 =>
            {
                break;
            }
            Err(_) => {}
        }
    }
    Ok(())
}
