//! The installers that are at work, and their traces.

use std::path::Path;

use anyhow::Context;
use binauth_common::install::{MAX_INSTALLERS, UPDATERS};
use binauth_kernel::{Installers, Losses, Trace, TraceRing};
use tracing::warn;

use super::spool;

pub(super) struct Tracker {
    pub(super) installers: Installers,
    pub(super) ring: TraceRing,
}

impl Tracker {
    pub(super) fn open() -> anyhow::Result<Self> {
        Ok(Self {
            installers: Installers::open()?,
            ring: TraceRing::open()?,
        })
    }

    pub(super) fn begin(&mut self, installer: u32) -> anyhow::Result<()> {
        spool::replace(installer, &[]).context("cannot keep the installer's traces")?;
        self.installers
            .begin(installer)
            .with_context(|| format!("at most {MAX_INSTALLERS} installers can be at work at once"))
    }

    pub(super) fn end(&mut self, installer: u32) -> anyhow::Result<()> {
        self.installers.end(installer)?;
        self.installers
            .forget(|written| written.installer == installer);
        Ok(spool::remove(installer)?)
    }

    /// Ends the installers whose `binauth install` was killed.
    pub(super) fn end_abandoned(&mut self) {
        for pid in self.installers.at_work().into_keys() {
            if pid != UPDATERS && !Path::new(&format!("/proc/{pid}")).exists() {
                warn!(
                    "`binauth install` (pid {pid}) has gone, so nothing that it wrote is enrolled"
                );
                let _ = self.end(pid);
            }
        }
    }

    /// Moves the traces from the ring buffer to their files.
    pub(super) fn collect(&mut self) {
        let traces = self.ring.drain();
        if traces.is_empty() {
            return;
        }
        for (installer, since) in self.installers.at_work() {
            let is_own = |trace: &&Trace| trace.installer == installer && trace.time >= since;
            let own: Vec<_> = traces.iter().filter(is_own).cloned().collect();
            if spool::append(installer, &own).is_err() {
                // Its absence tells `traces_of` of the loss.
                let _ = spool::remove(installer);
            }
        }
    }

    /// The installer's traces up to now, and what has been lost since this boot time.
    pub(super) fn traces_of(&mut self, installer: u32, since: u64) -> (Vec<Trace>, Losses) {
        self.collect();
        let (traces, mut losses) = (spool::read(installer), self.installers.losses_since(since));
        losses.traces |= traces.is_err();
        (traces.unwrap_or_default(), losses)
    }
}
