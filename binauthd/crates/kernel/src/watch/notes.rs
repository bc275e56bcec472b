//! What the watch remembers of this boot, besides its baselines.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::report::{Finding, Subject, Suspicion};

/// By then the alarm has been raised. The report must fit one line of the control socket.
const MAX_FINDINGS: usize = 64;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Notes {
    pub(super) findings: Vec<Finding>,
    /// What each finding is about, so that it is made once.
    known: BTreeSet<String>,
    /// The addresses of modules, so that one is still found after it has left every list.
    pub(super) modules: BTreeSet<u64>,
    /// The IDs of the modules that have baselines.
    pub(super) baselines: BTreeSet<u64>,
    /// The latest last.
    loads: Vec<Load>,
    /// The modules that no hook checked. None before the first daemon of the boot.
    pub(super) early: Option<BTreeSet<String>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Load {
    pub(super) name: String,
    pub(super) boot_time: u64,
    pub(super) time: Timestamp,
}

fn identity(suspicion: &Suspicion) -> String {
    match &suspicion.subject {
        Subject::Symbol => format!("{} {}", suspicion.kind, suspicion.address),
        Subject::Module(name) => format!("{} {name}", suspicion.kind),
        Subject::Register(_) => suspicion.kind.to_string(),
        Subject::Task(_, pid) => format!("{} {pid}", suspicion.kind),
    }
}

impl Notes {
    pub(super) fn is_news(&self, suspicion: &Suspicion) -> bool {
        self.findings.len() < MAX_FINDINGS && !self.known.contains(&identity(suspicion))
    }

    pub(super) fn add(&mut self, suspicion: &Suspicion, finding: Finding) {
        if self.is_news(suspicion) {
            self.known.insert(identity(suspicion));
            self.findings.push(finding);
        }
    }

    pub(super) fn add_load(&mut self, load: Load) {
        self.loads.push(load);
        self.loads.drain(..self.loads.len().saturating_sub(16));
    }

    pub(super) fn last_load_before(&self, boot_time: u64) -> Option<&Load> {
        self.loads.iter().rfind(|load| load.boot_time <= boot_time)
    }
}
