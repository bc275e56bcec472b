//! Starts the daemon's threads, and keeps it running until it is told to stop.

use std::{fs::File, io, path::Path, sync::Arc, thread, time::Duration};

use anyhow::Context;
use binauth_host::{clock::Wakeups, config, filesystems::MOUNT_TABLE, sys::release_free_memory};
use binauth_kernel::{Ring, RunningKernel};
use binauth_policy::{paths, text::counted};
use rustix::process::{Signal, getpid, kill_process};
use sd_notify::NotifyState;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::spawn_blocking,
    time::{Instant, sleep, timeout},
};
use tracing::info;

use super::{
    access_requests::AccessRequests,
    changes,
    context::Daemon,
    events::{self, Events, Inboxes, Runs},
    fallback,
    hasher::BackgroundHasher,
    kernel_watcher,
    last_use::LastUses,
    logging::Log,
    measure,
    measurer::Measurer,
    metrics, mounts,
    notices::{self, tell_systemd},
    outlets::Outlets,
    poll, server, startup, status,
};
use crate::{
    control::protocol::Options,
    enforcer::{self, Handle},
    history::{Actor, Initiator},
};

const CHECK_INTERVAL: Duration = Duration::from_secs(15);
const LONGEST_CHANGE: Duration = Duration::from_secs(15 * 60);

pub(super) fn run(log: Log, fallback: fallback::Builder) -> anyhow::Result<()> {
    let _claim = startup::claim_host()?;
    // Opened first, so that no change after the table is read goes unnoticed.
    let mount_table =
        File::open(MOUNT_TABLE).with_context(|| format!("cannot open {MOUNT_TABLE}"))?;
    let wakeups = Wakeups::new().context("cannot watch the clock")?;
    let is_boot = !Path::new(paths::STARTED).exists();
    let is_ring_kept = binauth_kernel::is_ring_kept();
    let kernel = RunningKernel::default();
    let (prober, measurer) = (kernel.prober(), Arc::new(Measurer::default()));
    let observe = {
        let measurer = measurer.clone();
        move |enforcer: &Handle| {
            let state = enforcer.state();
            if state.config_fault.is_none() {
                config::remember(&state.config);
            }
            measure::follow(&measurer, enforcer);
        }
    };
    let outlets = Arc::new(Outlets::start()?);
    let started = startup::start(kernel, is_boot, fallback, outlets.clone())?;
    let enforcer = enforcer::spawn(started, prober, observe)?;
    measure::start(&measurer, &enforcer, is_boot, is_ring_kept);

    let has_hooks = enforcer.state().hooks.is_some();
    let ring = has_hooks.then(Ring::of_runs).transpose()?;
    let is_stored = enforcer.state().storage.fallback.is_none();
    let last_uses = LastUses::load(
        paths::LAST_USED.into(),
        is_stored.then_some(&enforcer.policy()),
    );
    let runs = Runs::new(ring, paths::RUNS.into(), last_uses);
    let ring = has_hooks.then(Ring::of_events).transpose()?;
    let (events, inboxes) = Events::new(ring, paths::EVENTS.into(), measurer.clone());
    let hasher = BackgroundHasher::new(enforcer.clone(), is_boot);
    let requests = AccessRequests::new(paths::REQUESTS.into());
    let daemon = Arc::new(Daemon::new(
        enforcer,
        (events, runs),
        outlets,
        requests,
        measurer,
        hasher,
        log,
    ));
    spawn(&daemon, "mounts", move |daemon| {
        mounts::follow(&daemon.enforcer, &mount_table, &wakeups)
    })?;
    spawn_workers(&daemon, inboxes)?;
    if has_hooks {
        let doorbell = daemon.containers.open()?;
        spawn(&daemon, "containers", |daemon| {
            daemon
                .containers
                .serve(doorbell, &daemon.enforcer, &daemon.events, &daemon.runs)
        })?;
    }
    daemon.installs.resume(&daemon.enforcer.state());
    kernel_watcher::start(&daemon);
    daemon.hasher.hash_what_boot_runs();

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let result = runtime.block_on(serve(&daemon));
    daemon.containers.close();
    daemon.runs.close(&daemon.enforcer, &daemon.events);
    if daemon.events.close() {
        daemon.measurer.close();
    }
    daemon.hasher.save();

    daemon.enforcer.stop();
    daemon.outlets.flush();
    runtime.shutdown_background();
    result
}

fn spawn(
    daemon: &Arc<Daemon>,
    name: &str,
    work: impl FnOnce(&Daemon) + Send + 'static,
) -> io::Result<()> {
    let daemon = daemon.clone();
    thread::Builder::new()
        .name(name.into())
        .spawn(move || work(&daemon))
        .map(drop)
}

pub(super) fn spawn_workers(daemon: &Arc<Daemon>, inboxes: Inboxes) -> io::Result<()> {
    let Inboxes {
        to_report,
        to_measure,
    } = inboxes;
    spawn(daemon, "pcr", |daemon| daemon.measurer.follow())?;
    spawn(daemon, "ring", |daemon| daemon.events.read_ring())?;
    spawn(daemon, "event-log", |daemon| {
        daemon.events.log.write_for_ever()
    })?;
    spawn(daemon, "runs", |daemon| {
        daemon.runs.read_ring(&daemon.enforcer, &daemon.events)
    })?;
    spawn(daemon, "traces", |daemon| daemon.installs.read_ring())?;
    spawn(daemon, "updates", |daemon| {
        daemon.installs.enrol_updates(&daemon.enforcer)
    })?;
    spawn(daemon, "run-log", |daemon| daemon.runs.log.write_for_ever())?;
    spawn(daemon, "events", move |daemon| {
        events::report(
            &daemon.events,
            &daemon.enforcer,
            &daemon.hasher,
            &daemon.outlets,
            &to_report,
        )
    })?;
    spawn(daemon, "measure", move |daemon| {
        daemon
            .events
            .backlog
            .measure(&daemon.enforcer, &daemon.measurer, to_measure)
    })?;
    for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
        spawn(daemon, "hash", |daemon| daemon.hasher.work())?;
    }
    Ok(())
}

async fn serve(daemon: &Arc<Daemon>) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    tokio::spawn(server::serve(daemon.clone(), server::bind()?));
    tokio::spawn(metrics::serve(daemon.clone(), metrics::bind(daemon).await));
    tokio::spawn(poll::run(daemon.clone()));
    tokio::spawn(check_periodically(daemon.clone()));
    let state = daemon.enforcer.state();
    let (records, serial) = {
        let policy = daemon.enforcer.policy();
        (counted(policy.record_count(), "record"), policy.serial)
    };
    info!(
        "ready in {} mode with {records} at serial {serial}",
        status::mode_name(&state)
    );
    notices::announce_start(&state);
    drop(state);
    tell_systemd(NotifyState::Ready);
    release_free_memory();
    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hangup.recv() => {
                let daemon = daemon.clone();
                // The outcome is logged.
                spawn_blocking(move || drop(changes::reload(&daemon, Options::by(Initiator::Daemon), Actor::daemon())));
            }
        }
    }
    // An update is often followed by a reboot, and enrolling it takes the socket.
    let daemon = daemon.clone();
    spawn_blocking(move || daemon.installs.enrol_last_updates(&daemon.enforcer)).await?;
    info!("stopping; the kernel keeps the policy");
    Ok(())
}

/// Has the enforcer do its upkeep, and feeds systemd's watchdog. A round may have to wait for a
/// large change, but one that never ends lets the watchdog restart us.
async fn check_periodically(daemon: Arc<Daemon>) {
    let interval =
        sd_notify::watchdog_enabled().map_or(CHECK_INTERVAL, |limit| CHECK_INTERVAL.min(limit / 3));
    loop {
        sleep(interval).await;
        let daemon = daemon.clone();
        let mut round = spawn_blocking(move || periodic_check(&daemon));
        let started = Instant::now();
        while timeout(interval, &mut round).await.is_err() {
            if started.elapsed() < LONGEST_CHANGE {
                tell_systemd(NotifyState::Watchdog);
            }
        }
        tell_systemd(NotifyState::Watchdog);
    }
}

/// A daemon that began without its store or its hooks ends once they can be had, and systemd starts
/// one that has them. The pinned hooks cover the time between.
fn periodic_check(daemon: &Daemon) {
    let before = daemon.enforcer.state();
    daemon.enforcer.periodic_check();
    daemon.hasher.save();
    daemon.runs.last_uses.keep_up(&daemon.enforcer);
    daemon.containers.keep_up(&daemon.enforcer, &daemon.events);
    let has_gained_hooks = before.lacks_hooks() && !daemon.enforcer.state().lacks_hooks();
    if has_gained_hooks || before.storage.awaits_tpm && fallback::has_tpm_answered() {
        info!("the fault has passed; restarting");
        let _ = kill_process(getpid(), Signal::TERM);
    }
}
