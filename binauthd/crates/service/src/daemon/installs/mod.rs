//! Follows installers: the commands under `binauth install`, and the units with `installs = true`.
//! While there is none, nothing here is open or awake.

mod effects;
mod spool;
mod survey;
mod tracker;
mod updaters;

use std::{
    os::fd::OwnedFd,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    thread::sleep,
    time::Duration,
};

use anyhow::Context;
use binauth_common::{install::UPDATERS, profile::Features};
use binauth_host::sync::lock;
use binauth_kernel::Installers;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tracing::error;

use self::{survey::survey, tracker::Tracker, updaters::Updaters};
use crate::{
    control::protocol::Effect,
    enforcer::{Handle, State},
};

#[derive(Default)]
pub(super) struct Installs {
    tracker: Mutex<Option<Tracker>>,
    opened: Condvar,
    updaters: Mutex<Updaters>,
}

impl Installs {
    fn with_tracker<T>(
        &self,
        work: impl FnOnce(&mut Tracker) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let mut tracker = lock(&self.tracker);
        self.opened.notify_all();
        match &mut *tracker {
            Some(tracker) => work(tracker),
            None => work(tracker.insert(Tracker::open()?)),
        }
    }

    /// Takes over from an earlier daemon.
    pub(super) fn resume(&self, state: &State) {
        let is_any_at_work = || Installers::open().is_ok_and(|it| !it.at_work().is_empty());
        if state.hooks.is_some()
            && is_any_at_work()
            && let Err(fault) = self.with_tracker(|_| Ok(()))
        {
            error!("cannot follow the installers that are at work: {fault:#}");
        }
        self.follow_settings(state);
    }

    /// The updaters are at work for as long as some profile has `installs`.
    pub(super) fn follow_settings(&self, state: &State) {
        let are_wanted =
            state.features().has_any(Features::INSTALLS) && state.storage.fallback.is_none();
        if !are_wanted && lock(&self.tracker).is_none() {
            return;
        }
        let followed = self.with_tracker(|tracker| {
            match (
                tracker.installers.at_work().contains_key(&UPDATERS),
                are_wanted,
            ) {
                (false, true) => tracker.begin(UPDATERS),
                (true, false) => tracker.end(UPDATERS),
                _ => Ok(()),
            }
        });
        if let Err(fault) = followed {
            error!("cannot follow the units with installs = true: {fault:#}");
        }
    }

    pub(super) fn begin(&self, installer: u32) -> anyhow::Result<()> {
        self.with_tracker(|tracker| tracker.begin(installer))
    }

    pub(super) fn end(&self, installer: u32) -> anyhow::Result<()> {
        self.with_tracker(|tracker| tracker.end(installer))
    }

    pub(super) fn effects_of(
        &self,
        enforcer: &Handle,
        installer: u32,
    ) -> anyhow::Result<Vec<Effect>> {
        let (traces, losses) = self.with_tracker(|tracker| {
            let since = tracker.installers.at_work().remove(&installer);
            let since = since.context("the hooks were detached while the command ran")?;
            Ok(tracker.traces_of(installer, since))
        })?;
        let mut effects = survey(enforcer, installer, &traces, losses.traces)?.effects;
        effects.extend(losses.files.then_some(Effect::Overflow));
        Ok(effects)
    }

    fn await_installer(&self) -> MutexGuard<'_, Option<Tracker>> {
        let opened = self
            .opened
            .wait_while(lock(&self.tracker), |it| it.is_none());
        opened.unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps the ring buffer empty, however long an enrolment takes.
    pub(super) fn read_ring(&self) {
        const TICK: Timespec = Timespec {
            tv_sec: 1,
            tv_nsec: 0,
        };
        loop {
            if let Some(readiness) = self.collect() {
                let _ = poll(&mut [PollFd::new(&readiness, PollFlags::IN)], Some(&TICK));
            }
            // The buffer is readable from its first trace on, and each round should take many.
            sleep(Duration::from_millis(10));
        }
    }

    fn collect(&self) -> Option<OwnedFd> {
        let mut slot = self.await_installer();
        let tracker = slot.as_mut()?;
        tracker.collect();
        tracker.end_abandoned();
        slot.take_if(|tracker| tracker.installers.at_work().is_empty());
        slot.as_ref()?.ring.readiness().ok()
    }

    pub(super) fn enrol_updates(&self, enforcer: &Handle) {
        loop {
            drop(self.await_installer());
            lock(&self.updaters).settle(&self.tracker, enforcer, false);
            sleep(Duration::from_secs(1));
        }
    }

    /// For a daemon that is stopping. Later traces stay in the ring buffer, for the next one.
    pub(super) fn enrol_last_updates(&self, enforcer: &Handle) {
        let mut updaters = lock(&self.updaters);
        updaters.settle(&self.tracker, enforcer, true);
        std::mem::forget((updaters, lock(&self.tracker)));
    }
}
