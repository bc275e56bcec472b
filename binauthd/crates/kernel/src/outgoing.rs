//! Hooks that are being released. The kernel detaches them one by one in the background, and until
//! then they still refuse what the new policy allows.

use std::{
    collections::HashSet,
    thread,
    time::{Duration, Instant},
};

use aya::programs::{
    ProgramInfo,
    links::{FdLink, PinnedLink},
    loaded_programs,
};
use binauth_host::files;
use binauth_policy::paths::PINS;

use crate::{
    KernelError,
    pins::{self, remove_all_but},
};

const TIMEOUT: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(25);

/// The IDs of the hooks' programs. A link's ID vanishes before its hook is detached, and a
/// program's afterwards.
#[must_use]
pub struct OutgoingHooks(HashSet<u32>);

impl OutgoingHooks {
    /// Notes the hooks that are pinned now.
    pub fn note() -> Self {
        let describe = |path| FdLink::from(PinnedLink::from_pin(path).ok()?).info().ok();
        let links = pins::links().filter_map(describe);
        Self(links.map(|link| link.program_id()).collect())
    }

    pub fn wait_until_gone(self) {
        let started = Instant::now();
        let is_ours = |program: ProgramInfo| self.0.contains(&program.id());
        while !self.0.is_empty() && loaded_programs().flatten().any(is_ours) {
            if started.elapsed() > TIMEOUT {
                return tracing::warn!(
                    "the earlier hooks are still loaded, and may refuse what is now allowed; `bpftool link` shows who holds them"
                );
            }
            thread::sleep(PAUSE);
        }
    }
}

/// Ends enforcement, once no daemon holds the links.
pub fn detach() -> Result<(), KernelError> {
    let outgoing = OutgoingHooks::note();
    remove_all_but(&[])
        .and_then(|()| files::remove(PINS.as_ref()))
        .map(|()| outgoing.wait_until_gone())
        .map_err(KernelError::Pins)
}
