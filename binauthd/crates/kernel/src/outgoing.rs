//! Hooks that are being released. Until the kernel has detached them, they still refuse what the
//! new policy allows.

use std::{
    os::fd::OwnedFd,
    thread,
    time::{Duration, Instant},
};

use aya::programs::{
    ProgramFd,
    links::{FdLink, PinnedLink},
    loaded_programs,
};
use binauth_host::files;
use binauth_policy::paths::PINS;

use crate::{
    KernelError,
    pins::{self, remove_all_but},
    sys,
};

const TIMEOUT: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(25);

#[must_use]
pub(crate) struct OutgoingHooks {
    /// With their IDs, in the order of attaching.
    links: Vec<(u32, OwnedFd)>,
    programs: DetachedPrograms,
}

impl OutgoingHooks {
    /// Holds the hooks that are pinned now.
    pub(crate) fn hold() -> Self {
        let mut pins: Vec<_> = pins::links().collect();
        pins.sort();
        let describe = |path| FdLink::from(PinnedLink::from_pin(path).ok()?).info().ok();
        let links: Vec<_> = pins.into_iter().filter_map(describe).collect();
        let programs = loaded_programs()
            .flatten()
            .filter(|program| links.iter().any(|link| link.program_id() == program.id()))
            .filter_map(|program| program.fd().ok());
        Self {
            programs: DetachedPrograms(programs.collect()),
            links: links
                .iter()
                .filter_map(|link| Some((link.id(), sys::open_link(link.id()).ok()?)))
                .collect(),
        }
    }

    /// Detaches the hooks, whose pins must have been removed.
    pub(crate) fn detach(self) -> DetachedPrograms {
        let started = Instant::now();
        for (id, link) in self.links.into_iter().rev() {
            // Closing the last reference detaches a link at once, but a removed pin keeps its own
            // for a moment.
            drop(link);
            while let Ok(_link) = sys::open_link(id) {
                if started.elapsed() > TIMEOUT {
                    tracing::warn!(
                        "the earlier hooks are still attached, and may refuse what is now allowed; `bpftool link` shows who holds them"
                    );
                    return self.programs;
                }
                thread::sleep(PAUSE);
            }
        }
        self.programs
    }
}

/// Linux frees a detached program without waiting for a task that is still in an earlier program on
/// the same hook, as one that hashes a file may be for seconds. The task then calls freed code, and
/// the kernel panics. So the programs are kept loaded until such tasks are through.
#[must_use]
pub(crate) struct DetachedPrograms(Vec<ProgramFd>);

impl DetachedPrograms {
    /// For when newer hooks run before these did.
    pub(crate) fn unload_later(self) {
        thread::spawn(|| self.unload_after(Duration::from_secs(60)));
    }

    fn unload_after(self, time: Duration) {
        if !self.0.is_empty() {
            thread::sleep(time);
        }
    }
}

/// Ends enforcement, once no daemon holds the links.
pub fn detach() -> Result<(), KernelError> {
    let outgoing = OutgoingHooks::hold();
    remove_all_but(&[])
        .and_then(|()| files::remove(PINS.as_ref()))
        .map(|()| outgoing.detach().unload_after(Duration::from_secs(1)))
        .map_err(KernelError::Pins)
}
