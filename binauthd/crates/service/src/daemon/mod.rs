//! The `binauthd` service. It keeps the kernel's copy of the policy up to date and reports what
//! the hooks did. Only a container's start waits for it, and only while it answers.

mod access_requests;
mod changes;
mod containers;
mod context;
mod detach;
mod early;
mod early_modules;
mod events;
mod fallback;
mod hasher;
mod installs;
mod kernel_alarm;
mod kernel_watch;
mod kernel_watcher;
mod last_use;
mod logging;
mod measure;
mod measurer;
mod metrics;
mod modified;
mod mounts;
mod notices;
mod outlets;
mod poll;
mod poll_status;
mod rate_limit;
mod requests;
mod rollout;
mod run;
mod server;
mod startup;
mod status;
#[cfg(test)]
mod tests;
mod usage;

use std::process::ExitCode;

use binauth_common::profile::Features;
use binauth_host::sys;
use binauth_policy::text::printable;
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use sd_notify::NotifyState;
use tracing::{error, warn};

pub use self::{detach::detach, early::stand_in_for_init};

/// What the program `binauthd` can be started for.
pub enum Task {
    Serve(fallback::Builder),
    Detach,
    AttachEarly,
    AttachForNode,
}

/// Does the task as the whole work of this process.
pub fn main(task: Task) -> ExitCode {
    sys::keep_heap_small();
    // A core dump would hold the key.
    let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
    let (log, _flush_on_exit) = logging::start();
    let result = match task {
        Task::Serve(fallback) => run::run(log, fallback),
        Task::Detach => {
            detach(None).map(|warning| warning.iter().for_each(|warning| warn!("{warning}")))
        }
        Task::AttachEarly => early::attach(Features::CONTAINERS),
        Task::AttachForNode => early::attach(Features::NONE),
    };
    let Err(fault) = result else {
        return ExitCode::SUCCESS;
    };
    let message = printable(&format!("{fault:#}"));
    error!("{message}");
    notices::tell_systemd(NotifyState::Status(
        message.lines().next().unwrap_or_default(),
    ));
    ExitCode::from(3)
}
