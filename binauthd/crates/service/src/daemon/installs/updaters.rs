//! Enrols what the units with `installs = true` write. The hooks let each file run from the moment
//! that it is closed, so this can wait for a pause and take many files in one change.

use std::{
    collections::BTreeMap,
    process::Stdio,
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use binauth_common::install::{Act, UPDATERS};
use binauth_host::{child, clock::boot_time, sync::lock};
use binauth_kernel::Trace;
use binauth_policy::Name;
use tracing::error;

use super::{spool, survey::survey, tracker::Tracker};
use crate::{control::protocol::Effect, enforcer::Handle};

const SECOND: u64 = 1_000_000_000;
const PAUSE: u64 = 2 * SECOND;
const LONGEST_WAIT: u64 = 10 * SECOND;
/// A hook sends its trace before the call takes effect, so a newer one is looked at again.
const IN_FLIGHT: u64 = SECOND / 2;
/// After this long, a file that an updater moves counts only if it is enrolled.
const MEMORY: u64 = 24 * 3600 * SECOND;
const FORGET_INTERVAL: Duration = Duration::from_secs(3600);
const MAX_ATTEMPTS: u32 = 5;

#[derive(Default)]
pub(super) struct Updaters {
    failures: u32,
    forgot: Option<Instant>,
}

impl Updaters {
    /// Enrols what is due, or with `at_once` all that there is.
    pub(super) fn settle(
        &mut self,
        tracker: &Mutex<Option<Tracker>>,
        enforcer: &Handle,
        at_once: bool,
    ) -> Option<()> {
        let now = boot_time();
        let (traces, losses) = {
            let mut tracker = lock(tracker);
            let tracker = tracker.as_mut()?;
            let since = *tracker.installers.at_work().get(&UPDATERS)?;
            tracker.traces_of(UPDATERS, since.max(tracker.installers.settled()))
        };
        let ages = traces.iter().map(|trace| now.saturating_sub(trace.time));
        let is_due = ages.clone().min() > Some(PAUSE) || ages.max() > Some(LONGEST_WAIT);
        if !(is_due || losses.traces || at_once && !traces.is_empty()) {
            return None;
        }
        let mut kept = match enrol(enforcer, &traces, losses.traces, now) {
            Ok(unfinished) => unfinished,
            Err(_) if self.failures + 1 < MAX_ATTEMPTS && !at_once => {
                self.failures += 1;
                return None;
            }
            Err(fault) => {
                error!("what a unit with installs = true wrote is not enrolled: {fault:#}");
                Vec::new()
            }
        };
        self.failures = 0;

        let horizon = now.saturating_sub(IN_FLIGHT);
        let mut tracker = lock(tracker);
        let tracker = tracker.as_mut()?;
        let all = tracker.traces_of(UPDATERS, now).0.into_iter().enumerate();
        let is_open = |(index, trace): &(_, Trace)| *index >= traces.len() || trace.time > horizon;
        kept.extend(all.filter(is_open).map(|(_, trace)| trace));
        // Otherwise the next round finds no file, and searches everywhere.
        let _ = spool::replace(UPDATERS, &kept).or_else(|_| spool::remove(UPDATERS));
        if let Err(fault) = tracker.installers.settle(horizon) {
            error!("{fault}");
        }
        if losses.files {
            error!("the units with installs = true wrote more files than the hooks can follow");
        }
        if losses.files
            || self
                .forgot
                .is_none_or(|time| time.elapsed() > FORGET_INTERVAL)
        {
            let oldest = horizon.saturating_sub(if losses.files { 0 } else { MEMORY });
            let installers = &mut tracker.installers;
            installers.forget(|written| written.installer == UPDATERS && written.time < oldest);
            self.forgot = Some(Instant::now());
        }
        Some(())
    }
}

/// Gives a new trace for each file that is still being written.
fn enrol(
    enforcer: &Handle,
    traces: &[Trace],
    mut has_lost_traces: bool,
    now: u64,
) -> anyhow::Result<Vec<Trace>> {
    let state = enforcer.state();
    let profiles = &state.config.profiles;
    let mut by_profile = BTreeMap::<u8, Vec<Trace>>::new();
    if has_lost_traces {
        let first = profiles.iter().find(|profile| profile.settings.installs);
        by_profile.extend(first.map(|profile| (profile.word.number(), Vec::new())));
    }
    for trace in traces {
        by_profile
            .entry(trace.profile)
            .or_default()
            .push(trace.clone());
    }
    let mut unfinished = Vec::new();
    for (profile, traces) in by_profile {
        let mut findings = survey(enforcer, UPDATERS, &traces, has_lost_traces)?;
        has_lost_traces = false;
        findings.effects.retain(|effect| match effect {
            Effect::LeftOut(path, _) => !findings.unfinished.contains(path),
            Effect::Rewrote(_) => false,
            _ => true,
        });
        if !findings.effects.is_empty() {
            hand_over(&profiles.numbered(profile).name, &findings.effects)?;
        }
        let paths = findings.unfinished.iter();
        let places = paths.filter_map(|path| state.filesystems.mounts.place_of(path.as_path()));
        unfinished.extend(places.map(|place| Trace {
            installer: UPDATERS,
            act: Act::ARRIVAL,
            time: now,
            profile,
            place,
        }));
    }
    Ok(unfinished)
}

/// The CLI finds the files' software IDs and asks for the change, as it does for `binauth install`.
fn hand_over(profile: &Name, effects: &[Effect]) -> anyhow::Result<()> {
    let status = child::cli_of_daemon()
        .args(["hook", "updated", profile.as_str()])
        .stdin(child::input(&serde_json::to_vec(effects)?)?)
        .stdout(Stdio::null())
        .status()
        .context("cannot run binauth")?;
    ensure!(status.success(), "`binauth hook updated` has said why");
    Ok(())
}
