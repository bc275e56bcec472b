//! The thread that checks the running kernel: periodically, around the loading of a module, and on
//! request. Nothing waits for it, and its failure is only a warning.

use std::{
    collections::BTreeSet,
    os::fd::OwnedFd,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use binauth_common::profile::Features;
use binauth_host::{sync::lock, sys::release_free_memory};
use binauth_kernel::watch::{self, Checker, EarlyModules, Report};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tracing::warn;

use super::{context::Daemon, early_modules, kernel_alarm, kernel_watch::Wake};
use crate::enforcer::Now;

/// The first check takes the baseline, which must not slow the boot.
const FIRST_DELAY: Duration = Duration::from_secs(20);
/// How soon a new period or a switch is noticed.
const TICK: Duration = Duration::from_secs(1);
/// The first wait for a module to finish starting. Each further one is twice as long.
const FOLLOW_UP: Duration = Duration::from_millis(50);

struct Watcher<'a> {
    daemon: &'a Daemon,
    checker: Option<Checker>,
    /// Those that were loaded when the daemon started.
    early: BTreeSet<String>,
    /// The serial of the policy that could not decide on them, and why.
    undecided: Option<(u64, &'static str)>,
    /// When the last check ended, or the daemon started.
    last: Instant,
    /// How long after that the next check comes, if before the period is over.
    sooner: Option<Duration>,
    follow_up: Duration,
    /// By the last check. While modules keep coming, the next waits as long.
    took: Duration,
}

pub(super) fn start(daemon: &Arc<Daemon>) {
    let shared = &daemon.kernel_watch;
    let findings = watch::earlier_findings();
    lock(&shared.published).findings.clone_from(&findings);
    let (inbox, own) = (lock(&shared.inbox).take(), daemon.clone());
    let work = move || {
        let daemon = &*own;
        // The daemon's own priority is above that of the host's work.
        let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 10);
        set_fault(
            daemon,
            kernel_alarm::raise(daemon, &findings, &[])
                .err()
                .map(|it| format!("{it:#}")),
        );
        let watcher = Watcher {
            daemon,
            checker: None,
            early: early_modules::loaded(),
            undecided: None,
            last: Instant::now(),
            sooner: Some(FIRST_DELAY),
            follow_up: FOLLOW_UP,
            took: Duration::ZERO,
        };
        let _ = catch_unwind(AssertUnwindSafe(|| inbox.map(|inbox| watcher.run(&inbox))));
        lock(&daemon.kernel_watch.published).last_check = None;
        set_fault(daemon, Some(not_watched("the watch has stopped")));
    };
    if let Err(error) = thread::Builder::new().name("kernel".into()).spawn(work) {
        set_fault(daemon, Some(not_watched(error)));
    }
}

fn not_watched(why: impl std::fmt::Display) -> String {
    format!("the running kernel is not watched: {why}")
}

fn set_fault(daemon: &Daemon, fault: Option<String>) {
    let mut published = lock(&daemon.kernel_watch.published);
    if let Some(fault) = fault.as_ref().filter(|_| fault != published.fault) {
        warn!("{fault}");
    }
    published.fault = fault;
}

/// Wakes the watcher for each batch of notices, until the sender for `alive` is dropped.
fn relay(notices: &OwnedFd, wake: &Sender<Wake>, alive: &Receiver<()>) {
    let patience = Timespec {
        tv_sec: 60,
        tv_nsec: 0,
    };
    while alive.try_recv() == Err(mpsc::TryRecvError::Empty) {
        if poll(&mut [PollFd::new(notices, PollFlags::IN)], Some(&patience)) == Ok(1) {
            let (taken, wait) = mpsc::channel();
            let _ = wake.send(Wake::Notice(taken));
            let _ = wait.recv();
        }
    }
}

impl Watcher<'_> {
    fn run(mut self, inbox: &Receiver<Wake>) {
        let (mut relay, mut is_off) = (None, false);
        loop {
            let every = self.daemon.enforcer.state().config.kernel_watch.every;
            let due = self.last + self.sooner.unwrap_or(every).min(every);
            let wake = inbox.recv_timeout(due.saturating_duration_since(Instant::now()).min(TICK));
            if let Some(why) = self.why_off() {
                if !std::mem::replace(&mut is_off, true) {
                    (self.checker, relay) = (None, None);
                    watch::switch_off();
                    lock(&self.daemon.kernel_watch.published).last_check = None;
                    set_fault(self.daemon, None);
                }
                (self.last, self.sooner) = (Instant::now(), Some(TICK));
                if let Ok(Wake::Request(reply)) = wake {
                    let _ = reply.send(self.blind(why));
                }
                continue;
            }
            is_off = false;
            if self.checker.as_mut().is_some_and(Checker::take_notices) {
                (self.sooner, self.follow_up) = (Some(self.took), FOLLOW_UP);
            }
            if let Ok(Wake::Request(reply)) = wake {
                let _ = reply.send(self.check(&mut relay));
            } else if Instant::now() >= due {
                self.check(&mut relay);
            }
        }
    }

    fn why_off(&self) -> Option<&'static str> {
        let state = self.daemon.enforcer.state();
        if !state.config.kernel_watch.enabled {
            Some("`enabled` is false under [kernel_watch]")
        } else {
            state
                .hooks
                .is_none()
                .then_some("the hooks are not attached")
        }
    }

    fn blind(&self, why: &str) -> Report {
        Report::blind(
            why,
            lock(&self.daemon.kernel_watch.published).findings.clone(),
        )
    }

    /// `relay` keeps the thread that waits for notices.
    fn check(&mut self, relay: &mut Option<Sender<()>>) -> Report {
        let daemon = self.daemon;
        let checker = match self.checker.take() {
            Some(checker) => Ok(checker),
            None => self.start_checker(relay),
        };
        self.sooner = None;
        let (report, mut fault) = match checker {
            Ok(mut checker) => {
                checker.take_notices();
                let early = self.judge_early_modules(&mut checker);
                let began = Instant::now();
                let report = checker.check(early);
                self.took = began.elapsed();
                if checker.is_module_starting() {
                    self.sooner = Some(self.follow_up.max(self.took));
                    self.follow_up = self.follow_up.saturating_mul(2);
                }
                self.checker = Some(checker);
                (report, None)
            }
            Err(error) => {
                let why = format!("{error:#}");
                (self.blind(&why), Some(not_watched(why)))
            }
        };
        let known = lock(&daemon.kernel_watch.published).findings.len();
        daemon.kernel_watch.publish(&report);
        let news = report.findings.get(known..).unwrap_or_default();
        if let Err(error) = kernel_alarm::raise(daemon, &report.findings, news) {
            fault = Some(format!("{error:#}"));
        }
        set_fault(daemon, fault);
        release_free_memory();
        self.last = Instant::now();
        report
    }

    fn start_checker(&self, keeper: &mut Option<Sender<()>>) -> anyhow::Result<Checker> {
        let checker = Checker::start(&self.early)?;
        let (notices, wake) = (checker.readiness()?, self.daemon.kernel_watch.wake.clone());
        let (keep, alive) = mpsc::channel();
        let thread = thread::Builder::new().name("kernel-notices".into());
        thread.spawn(move || relay(&notices, &wake, &alive))?;
        *keeper = Some(keep);
        Ok(checker)
    }

    fn judge_early_modules(&mut self, checker: &mut Checker) -> EarlyModules {
        let (policy, state) = (self.daemon.enforcer.policy(), self.daemon.enforcer.state());
        let host = state.config.profiles.host();
        if !state.profile_enforces(host, Now::read())
            || !host.word.has(Features::KERNEL)
            || host.word.has(Features::AUDIT_KERNEL)
            || state.storage.fallback.is_some()
        {
            *checker.early_modules() = early_modules::loaded();
            return EarlyModules::Undecided("the host does not enforce its policy on modules");
        }
        if let Some((_, why)) = self
            .undecided
            .filter(|&(serial, _)| serial == policy.serial)
        {
            return EarlyModules::Undecided(why);
        }
        let early = checker.early_modules();
        if !early.is_empty() {
            *early = &*early & &early_modules::loaded();
        }
        let verdict = early_modules::judge(early, &policy);
        if let EarlyModules::Undecided(why) = verdict {
            self.undecided = Some((policy.serial, why));
        }
        verdict
    }
}
