//! Polls `bundle.source`. Whatever goes wrong, the policy stays as it is.

mod credentials;
mod source;

use std::{sync::Arc, time::Duration};

use binauth_host::{child::Parent, sys};
use binauth_policy::{
    Digest,
    config::bundle::{Settings, Source},
    text::printable,
};
use binauth_trust::bundle::{Applied, PollState, Refusal};
use tokio::{task::spawn_blocking, time::sleep};

use self::source::{Busy, fetch};
use super::{changes, context::Daemon};
use crate::{
    bundle_file,
    control::protocol::Options,
    history::{Actor, Initiator},
};

/// Short, since at boot the network comes up after the daemon.
const FIRST_RETRY: Duration = Duration::from_secs(5);
/// The longest wait during an outage, in intervals.
const MAX_BACK_OFF: u32 = 4;
/// The longest that a server can put off the next poll, unless the interval is longer.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// What earlier polls have learnt of the source.
#[derive(Default)]
struct Memory {
    version: Option<String>,
    /// A bundle that was not taken. Time, a new signer or an enrolment may change that.
    pending: Option<Vec<u8>>,
    /// The digest of the last bundle that was taken.
    taken: Option<Digest>,
    failures_in_a_row: u32,
    /// How long the server asked to be left alone, if it was busy in the last round.
    busy_for: Option<Duration>,
}

pub(super) async fn run(daemon: Arc<Daemon>) {
    let mut reloads = daemon.reloads.subscribe();
    let mut memory = Memory::default();
    loop {
        reloads.mark_unchanged();
        let settings = daemon.enforcer.state().config.bundle.clone();
        let mut wait = None;
        if let Some(source) = settings.source.clone() {
            let (daemon, own) = (daemon.clone(), settings.clone());
            let round = spawn_blocking(move || {
                poll(&daemon, &source, &own, &mut memory);
                sys::release_free_memory();
                memory
            });
            let Ok(updated) = round.await else { return };
            memory = updated;
            wait = Some(match memory.busy_for.take() {
                Some(asked) => delay_when_busy(settings.interval, asked, random()),
                None => delay(settings.interval, memory.failures_in_a_row, random()),
            });
        } else {
            daemon.last_poll.clear();
        }
        tokio::select! {
            () = sleep(wait.unwrap_or_default()), if wait.is_some() => {}
            // A reload asks for a fresh look.
            _ = reloads.changed() => memory = Memory::default(),
        }
    }
}

fn poll(daemon: &Daemon, source: &Source, settings: &Settings, memory: &mut Memory) {
    let note = |state, error: anyhow::Error| {
        daemon
            .last_poll
            .note(state, Some(printable(&format!("{error:#}"))))
    };
    if memory.pending.is_none() && memory.taken != in_force(daemon) {
        memory.version = None;
    }
    match fetch(source, memory.version.as_deref(), settings) {
        Ok(Some(new)) => (memory.version, memory.pending) = (new.version, Some(new.bytes)),
        Ok(None) => {}
        Err(error) => {
            memory.failures_in_a_row += 1;
            memory.busy_for = error.downcast_ref().map(|busy: &Busy| busy.wait);
            return note(PollState::Unreachable, error);
        }
    }
    memory.failures_in_a_row = 0;
    let Some(file) = &memory.pending else {
        return daemon.last_poll.note(PollState::Current, None);
    };
    match offer(daemon, file) {
        Ok(digest) => {
            (memory.pending, memory.taken) = (None, Some(digest));
            daemon.last_poll.note(PollState::Current, None);
        }
        Err(error) => match error.downcast_ref::<Refusal>() {
            Some(Refusal::Waiting { .. }) => note(PollState::Waiting, error),
            Some(refusal) => {
                // The next download may be whole.
                if refusal.is_damage() {
                    *memory = Memory::default();
                }
                note(PollState::Refused, error)
            }
            None => note(
                PollState::Refused,
                error.context("the source's bundle is not taken"),
            ),
        },
    }
}

fn in_force(daemon: &Daemon) -> Option<Digest> {
    Some(Applied::of(&daemon.enforcer.policy()).ok()??.sha256)
}

fn offer(daemon: &Daemon, file: &[u8]) -> anyhow::Result<Digest> {
    let envelope = bundle_file::open(Parent::Daemon, file)??;
    let digest = envelope.sha256();
    // Applying it again would take back what the administrator has done since.
    if in_force(daemon) != Some(digest) {
        changes::apply_bundle(
            daemon,
            envelope,
            Options::by(Initiator::Bundle),
            Actor::daemon(),
        )?;
    }
    Ok(digest)
}

fn random() -> u8 {
    let random = ring::rand::generate::<[u8; 4]>(&ring::rand::SystemRandom::new());
    random.map_or(0, |bytes| bytes.expose()[0])
}

/// Varies by a quarter either way, so that hosts that started together drift apart.
fn delay(interval: Duration, failures: u32, random: u8) -> Duration {
    let base = match failures.checked_sub(1) {
        None => interval,
        Some(doublings) => FIRST_RETRY
            .min(interval)
            .saturating_mul(2u32.saturating_pow(doublings))
            .min(interval * MAX_BACK_OFF),
    };
    base.mul_f64(0.75 + f64::from(random) / 510.0)
}

/// Never sooner than asked. A server that names no time gets the usual interval.
fn delay_when_busy(interval: Duration, asked: Duration, random: u8) -> Duration {
    let base = if asked.is_zero() {
        interval
    } else {
        asked.min(MAX_RETRY_AFTER.max(interval))
    };
    base.mul_f64(1.0 + f64::from(random) / 1020.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_vary_and_double_up_to_a_limit() {
        let seconds =
            |failures, random| delay(Duration::from_secs(300), failures, random).as_secs();
        assert_eq!([seconds(0, 0), seconds(0, u8::MAX)], [225, 375]);
        assert_eq!(
            [1, 2, 3, 9, u32::MAX].map(|failures| seconds(failures, 128)),
            [5, 10, 20, 1201, 1201]
        );
    }

    #[test]
    fn a_busy_server_is_left_alone_as_long_as_it_asks_within_a_limit() {
        let seconds = |asked, random| {
            delay_when_busy(Duration::from_secs(300), Duration::from_secs(asked), random).as_secs()
        };
        assert_eq!(
            [0, 20, 900, u64::MAX].map(|asked| seconds(asked, 0)),
            [300, 20, 900, 3600]
        );
        assert_eq!(seconds(900, u8::MAX), 1125);
    }
}
