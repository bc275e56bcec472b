//! Which container a cgroup belongs to, and which image that has, from its runtime's files. No runtime
//! is ever asked: it may be waiting for the very process in question.

mod cgroup;
mod container;
mod containerd;
mod image;
mod overlay;
mod running;
mod runtimes;
mod store;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    time::{Duration, Instant},
};

use self::cgroup::Claim;
pub use self::{
    container::Container,
    image::LocalImage,
    overlay::Overlay,
    running::{is_rootless, open_in_container, root_device},
    store::Store,
};
use crate::processes;

pub struct Containers {
    root: PathBuf,
    /// How long an answer is reused. Containers get renamed, and containerd uses IDs again.
    fresh_for: Duration,
    known: HashMap<Claim, (Instant, Option<Container>)>,
}

impl Default for Containers {
    fn default() -> Self {
        Self {
            root: "/".into(),
            fresh_for: Duration::from_secs(1),
            known: HashMap::new(),
        }
    }
}

impl Containers {
    const CAPACITY: usize = 256;

    /// Each container that has processes, with those.
    pub fn running(&mut self) -> Vec<(Container, Vec<i32>)> {
        let mut found = BTreeMap::new();
        for pid in processes::pids() {
            if let Some(container) = processes::cgroup(pid)
                .ok()
                .and_then(|it| self.identify(&it))
            {
                let entry = found.entry(container.id.clone());
                entry.or_insert((container, Vec::new())).1.push(pid);
            }
        }
        found.into_values().collect()
    }

    /// `cgroup` is a process's whole cgroup v2 path.
    pub fn identify(&mut self, cgroup: &str) -> Option<Container> {
        let claim = Claim::of(cgroup)?;
        let (asked, earlier) = self.known.get(&claim).cloned().unzip();
        if asked.is_some_and(|asked| asked.elapsed() < self.fresh_for) {
            return earlier.flatten();
        }
        // If the container has just been removed, the last answer stands.
        let container = runtimes::describe(&self.root, &claim)
            .or(earlier.flatten())
            .or_else(|| claim.unconfirmed());
        if asked.is_none() && self.known.len() >= Self::CAPACITY {
            let oldest = self.known.values().map(|(asked, _)| *asked).min();
            self.known.retain(|_, (asked, _)| Some(*asked) > oldest);
        }
        self.known
            .insert(claim, (Instant::now(), container.clone()));
        container
    }
}
