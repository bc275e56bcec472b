//! Reaches the attached hooks from any thread, while another thread may be replacing them.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use binauth_host::sync::lock;

use crate::{Canary, Prober, Statistics};

/// How long hooks that were given up may stay attached, as the kernel detaches in the background.
const LINGERING: Duration = Duration::from_secs(20);

#[derive(Clone, Default)]
pub struct SharedProber(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    prober: Option<Arc<Prober>>,
    is_being_replaced: bool,
    failed_replacement: Option<Instant>,
}

impl SharedProber {
    pub(crate) fn begin_replacement(&self) {
        lock(&self.0).is_being_replaced = true;
    }

    /// Without a prober, the replacement has failed.
    pub(crate) fn end_replacement(&self, prober: Option<Arc<Prober>>) {
        let mut shared = lock(&self.0);
        shared.is_being_replaced = false;
        match prober {
            Some(prober) => shared.prober = Some(prober),
            None => shared.failed_replacement = Some(Instant::now()),
        }
    }

    /// It stops answering once its hooks are replaced.
    pub fn get(&self) -> Option<Arc<Prober>> {
        lock(&self.0).prober.clone()
    }

    /// Holds the lock meanwhile, since a replacement would make the hooks look dead.
    pub fn canary(&self) -> Canary {
        let shared = lock(&self.0);
        let has_newer_hooks = shared.is_being_replaced
            || shared
                .failed_replacement
                .is_some_and(|time| time.elapsed() < LINGERING);
        shared
            .prober
            .as_ref()
            .map_or(Canary::Unnoticed, |prober| prober.canary(has_newer_hooks))
    }

    pub fn statistics(&self) -> Option<Statistics> {
        self.get()?.counters.read().ok()
    }
}
