//! The `binauthd` service. It keeps the kernel's copy of the policy up to date and reports what
//! the hooks did; no verdict waits for it.

mod announce;
mod bundle_profiles;
mod bundles;
mod changes;
mod core;
mod detach;
mod early;
mod events;
mod explain;
mod handlers;
mod held;
mod http;
mod identify;
mod join;
mod limit;
mod lockout;
mod logging;
mod measure;
mod measurer;
mod metrics;
mod poll;
mod rollout;
mod seal;
mod server;
mod source;
mod startup;
mod status;
mod storage;
mod used;
mod warm;

use std::{
    fs::File,
    io,
    path::Path,
    process::ExitCode,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use anyhow::Context;
use binauth_host::filesystems::MOUNT_TABLE;
use binauth_policy::{config::Config, paths, text};
use rustix::{
    event::{PollFd, PollFlags, poll},
    process::{Signal, getpid, kill_process},
};
use sd_notify::NotifyState;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
    task::spawn_blocking,
    time::{Instant, sleep, timeout},
};
use tracing::{error, info, warn};

use self::{
    core::Core,
    events::{Events, Inboxes},
    logging::Log,
    warm::Warmer,
};
pub use self::{detach::detach, early::stand_in_for_init};
use crate::control::protocol::Options;

/// How often the canary flies when nobody asks.
const PATROL_INTERVAL: Duration = Duration::from_secs(15);
const LONGEST_CHANGE: Duration = Duration::from_secs(15 * 60);

/// What the daemon's threads share.
struct Daemon {
    core: Mutex<Core>,
    events: Events,
    measurer: Arc<measurer::Measurer>,
    warmer: Warmer,
    poller: poll::Poller,
    log: Log,
    /// Tells the metrics endpoint of a reload.
    config: watch::Sender<Config>,
    /// Why the metrics endpoint is down, if it is.
    metrics_fault: Mutex<Option<String>>,
    /// On the journal lines for `binauth run`.
    join_limit: Mutex<limit::Limit>,
}

/// A panic ends the process (see `logging`), so a poisoned lock is never seen for long.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Daemon {
    fn core(&self) -> MutexGuard<'_, Core> {
        lock(&self.core)
    }

    fn spawn(
        self: &Arc<Self>,
        name: &str,
        work: impl FnOnce(&Self) + Send + 'static,
    ) -> io::Result<()> {
        let daemon = self.clone();
        thread::Builder::new()
            .name(name.into())
            .spawn(move || work(&daemon))
            .map(drop)
    }
}

/// What the program `binauthd` can be started for.
pub enum Task {
    Serve(storage::Fallback),
    Detach,
    AttachEarly,
}

/// Does the task as the whole work of this process.
pub fn main(task: Task) -> ExitCode {
    binauth_host::sys::keep_heap_small();
    // A core dump would hold the key.
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    binauth_host::sys::resolve_names_without_plugins();
    let (log, _flush_on_exit) = logging::start();
    let result = match task {
        Task::Serve(fallback) => run(log, fallback),
        Task::Detach => {
            detach().map(|warning| warning.iter().for_each(|warning| warn!("{warning}")))
        }
        Task::AttachEarly => early::attach(),
    };
    let Err(fault) = result else {
        return ExitCode::SUCCESS;
    };
    let message = text::printable(&format!("{fault:#}"));
    error!("{message}");
    notify(&[NotifyState::Status(
        message.lines().next().unwrap_or_default(),
    )]);
    ExitCode::from(3)
}

fn notify(state: &[NotifyState<'_>]) {
    // Fails only if systemd is not listening, and then there is nobody to tell.
    let _ = sd_notify::notify(state);
}

fn run(log: Log, fallback: storage::Fallback) -> anyhow::Result<()> {
    let _claim = startup::claim_host()?;
    // Opened first, so that no change after the table is read goes unnoticed.
    let mount_table =
        File::open(MOUNT_TABLE).with_context(|| format!("cannot open {MOUNT_TABLE}"))?;
    let is_boot = !Path::new(paths::STARTED).exists();
    let is_ring_kept = binauth_kernel::is_ring_kept();
    let core = startup::start(fallback)?;
    core.start_measuring(is_boot, is_ring_kept);
    let (events, Inboxes { to_report, to_list }) =
        Events::new(core.hooks.is_some(), core.measurer.clone())?;
    let daemon = Arc::new(Daemon {
        config: watch::Sender::new(core.config.clone()),
        warmer: Warmer::new(&core.policy, is_boot),
        measurer: core.measurer.clone(),
        core: Mutex::new(core),
        events,
        poller: Default::default(),
        log,
        metrics_fault: Mutex::default(),
        join_limit: limit::Limit::new(50, 2).into(),
    });
    daemon.spawn("mounts", move |daemon| follow_mounts(daemon, &mount_table))?;
    daemon.spawn("pcr", |daemon| daemon.measurer.follow())?;
    daemon.spawn("ring", |daemon| daemon.events.pump())?;
    daemon.spawn("events", move |daemon| events::report(daemon, &to_report))?;
    daemon.spawn("list", move |daemon| events::list(daemon, to_list))?;
    for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
        daemon.spawn("warm", warm::work)?;
    }
    daemon.warmer.hash_what_boot_runs(&daemon);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let result = runtime.block_on(serve(&daemon));
    if daemon.events.close() {
        daemon.measurer.close();
    }
    daemon.warmer.save();
    // Waits for a change in progress, and admits no other before the process ends.
    std::mem::forget(daemon.core());
    runtime.shutdown_background();
    result
}

async fn serve(daemon: &Arc<Daemon>) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let mut hangup = signal(SignalKind::hangup())?;
    tokio::spawn(server::serve(daemon.clone(), server::bind()?));
    tokio::spawn(metrics::serve(daemon.clone(), metrics::bind(daemon).await));
    tokio::spawn(poll::run(daemon.clone()));
    tokio::spawn(patrol(daemon.clone()));
    let status = daemon.core().status();
    info!(
        "ready in {} mode with {} at serial {}",
        status.mode,
        text::counted(status.records, "record"),
        status.serial
    );
    daemon.core().announce();
    notify(&[NotifyState::Ready]);
    binauth_host::sys::release_free_memory();
    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hangup.recv() => {
                let daemon = daemon.clone();
                // The outcome is logged.
                spawn_blocking(move || drop(handlers::reload(&daemon, Options::default())));
            }
        }
    }
    info!("stopping; the kernel keeps the policy");
    Ok(())
}

/// Checks on the hooks and feeds the watchdog. A round may have to wait for a large change, but one
/// that never ends lets the watchdog restart us.
async fn patrol(daemon: Arc<Daemon>) {
    let interval = sd_notify::watchdog_enabled()
        .map_or(PATROL_INTERVAL, |limit| PATROL_INTERVAL.min(limit / 3));
    loop {
        sleep(interval).await;
        let daemon = daemon.clone();
        let mut round = spawn_blocking(move || {
            daemon.core().patrol();
            daemon.warmer.save();
            restart_if_mended(&daemon);
        });
        let started = Instant::now();
        while timeout(interval, &mut round).await.is_err() {
            if started.elapsed() < LONGEST_CHANGE {
                notify(&[NotifyState::Watchdog]);
            }
        }
        notify(&[NotifyState::Watchdog]);
    }
}

/// A daemon that began without its store or its hooks ends once they can be had, and systemd starts
/// one that has them. The pinned hooks cover the time between.
fn restart_if_mended(daemon: &Daemon) {
    let mut core = daemon.core();
    let has_gained_hooks = core.lacks_hooks() && core.try_first_attach();
    let awaits_tpm = core.storage.awaits_tpm();
    drop(core);
    if has_gained_hooks || awaits_tpm && storage::has_tpm_answered() {
        info!("the fault has passed; restarting");
        let _ = kill_process(getpid(), Signal::TERM);
    }
}

fn follow_mounts(daemon: &Daemon, mount_table: &File) {
    loop {
        if poll(&mut [PollFd::new(mount_table, PollFlags::PRI)], None).is_ok() {
            daemon.core().follow_mounts();
        }
    }
}
