//! How other threads reach the enforcer.

use std::{
    sync::{
        Arc, RwLockReadGuard,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, Receiver, Sender},
    },
    time::Duration,
};

use anyhow::Context;
use binauth_kernel::{Canary, SharedProber};
use binauth_policy::Policy;

use super::{Action, Change, State, commit::Outcome, listing::Listing, published::Published};
use crate::{
    control::protocol::{Options, Summary},
    history::{Actor, History},
    store::KeyProtection,
};

/// How long a reader waits for a busy enforcer, before it makes do with what is published.
const READER_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) enum Command {
    Change(Change, Sender<anyhow::Result<Outcome>>),
    Rekey(KeyProtection, Change, Sender<anyhow::Result<Summary>>),
    Challenge(u32, Sender<anyhow::Result<String>>),
    Refresh(Sender<()>),
    CheckHooks(Canary, Sender<()>),
    GrowCache(Sender<()>),
    PeriodicCheck(Sender<()>),
    Stop(Sender<()>),
}

#[derive(Clone)]
pub(crate) struct Handle {
    pub(super) commands: Sender<Command>,
    pub(super) published: Arc<Published>,
    /// Keeps a flood of events from queuing a command each.
    pub(super) is_growth_requested: Arc<AtomicBool>,
    pub(crate) prober: SharedProber,
    pub(crate) history: History,
}

impl Handle {
    pub(crate) fn state(&self) -> Arc<State> {
        self.published.state()
    }

    /// No change completes while this is held, so do no I/O with it, and do not take it twice.
    pub(crate) fn policy(&self) -> RwLockReadGuard<'_, Policy> {
        self.published.policy()
    }

    /// The items as they are now, for a reader who may be slow.
    pub(crate) fn items(&self) -> Listing {
        Listing::new(self.published.clone())
    }

    fn send<T>(&self, command: impl FnOnce(Sender<T>) -> Command) -> Receiver<T> {
        let (reply, answer) = mpsc::channel();
        // If the enforcer has stopped, the answer's channel is closed.
        let _ = self.commands.send(command(reply));
        answer
    }

    fn call<T>(
        &self,
        command: impl FnOnce(Sender<anyhow::Result<T>>) -> Command,
    ) -> anyhow::Result<T> {
        self.send(command)
            .recv()
            .ok()
            .context("binauthd is stopping, so nothing was changed")?
    }

    pub(crate) fn change(&self, change: Change) -> anyhow::Result<Outcome> {
        self.call(|reply| Command::Change(change, reply))
    }

    pub(crate) fn rekey(
        &self,
        protection: KeyProtection,
        options: Options,
        actor: Actor,
    ) -> anyhow::Result<Summary> {
        let change = Change::new(Action::NoteRekey, options, actor);
        self.call(|reply| Command::Rekey(protection, change, reply))
    }

    pub(crate) fn challenge(&self, seconds: u32) -> anyhow::Result<String> {
        self.call(|reply| Command::Challenge(seconds, reply))
    }

    /// Returns once the kernel knows of every mount so far.
    pub(crate) fn follow_mounts(&self) {
        let _ = self.send(Command::Refresh).recv();
    }

    /// The state with whatever the caller mounted just before asking, unless the enforcer is busy.
    pub(crate) fn fresh_state(&self) -> Arc<State> {
        let _ = self.send(Command::Refresh).recv_timeout(READER_TIMEOUT);
        self.state()
    }

    /// Measures whether the hooks run, and tells the enforcer if that is news.
    pub(crate) fn canary(&self) -> Canary {
        let (canary, state) = (self.prober.canary(), self.state());
        if state.hooks.is_some() && (canary == Canary::Unnoticed) != state.is_cache_stale() {
            let _ = self
                .send(|done| Command::CheckHooks(canary, done))
                .recv_timeout(READER_TIMEOUT);
        }
        canary
    }

    fn is_cache_crowded(&self) -> bool {
        let records = || self.policy().record_count();
        self.prober
            .statistics()
            .is_some_and(|statistics| self.state().wants_larger_cache(&statistics, records))
    }

    /// Has a crowded cache enlarged, and waits for that.
    pub(crate) fn make_room_in_cache(&self) {
        if self.is_cache_crowded() {
            let _ = self.send(Command::GrowCache).recv();
        }
    }

    /// The same without waiting.
    pub(crate) fn request_room_in_cache(&self) {
        if self.is_cache_crowded() && !self.is_growth_requested.swap(true, Ordering::SeqCst) {
            self.send(Command::GrowCache);
        }
    }

    pub(crate) fn periodic_check(&self) {
        let _ = self.send(Command::PeriodicCheck).recv();
    }

    /// Waits for a change in progress, and admits no other.
    pub(crate) fn stop(&self) {
        let _ = self.send(Command::Stop).recv();
    }
}
