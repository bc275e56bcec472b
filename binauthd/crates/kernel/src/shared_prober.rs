//! Reaches the attached hooks from any thread, while another thread may be replacing them.

use std::sync::{Arc, Mutex};

use binauth_host::sync::lock;

use crate::{Canary, Prober, Statistics};

#[derive(Clone, Default)]
pub struct SharedProber(Arc<Mutex<Option<Arc<Prober>>>>);

impl SharedProber {
    pub(crate) fn set(&self, prober: Arc<Prober>) {
        *lock(&self.0) = Some(prober);
    }

    /// It stops answering once its hooks are replaced.
    pub fn get(&self) -> Option<Arc<Prober>> {
        lock(&self.0).clone()
    }

    /// Holds the lock meanwhile, since a replacement would make the hooks look dead.
    pub fn canary(&self) -> Canary {
        lock(&self.0)
            .as_ref()
            .map_or(Canary::Unnoticed, |prober| prober.canary())
    }

    pub fn statistics(&self) -> Option<Statistics> {
        self.get()?.counters.read().ok()
    }
}
