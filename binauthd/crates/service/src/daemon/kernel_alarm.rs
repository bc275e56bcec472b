//! What follows from a finding in the running kernel.

use std::{fs, time::Duration};

use anyhow::Context;
use binauth_common::event::Hook;
use binauth_kernel::watch::{Finding, Kind};
use binauth_policy::{Name, Reason, config::kernel_watch::OnChange};
use tracing::error;

use super::{context::Daemon, events};
use crate::{
    control::{Event, Verdict},
    enforcer::Now,
};

/// `all` ends with `news`. The others were announced before, perhaps by another daemon.
pub(super) fn raise(daemon: &Daemon, all: &[Finding], news: &[Finding]) -> anyhow::Result<()> {
    let state = daemon.enforcer.state();
    let settings = state.config.kernel_watch;
    let locked = if settings.can_lock() && !all.is_empty() {
        binauth_kernel::lock::set().context("cannot lock the kernel")
    } else {
        Ok(())
    };
    for finding in all {
        // A gap, since anything may have run unrecorded, and every verifier knows to reject one.
        daemon
            .measurer
            .gap(&format!("{}: {finding}", Reason::KernelModified));
    }
    for finding in news {
        events::announce(&daemon.events, &daemon.outlets, &event(finding));
    }
    // An unenrolled module would be there again at the next boot, and so would the panic.
    let is_grave = news.iter().any(|it| it.kind != Kind::UnenrolledModule);
    if is_grave && settings.on_change == OnChange::Panic && state.enforces(Now::read()) {
        error!("the running kernel has been modified; making it panic");
        leave_evidence(daemon);
        fs::write("/proc/sysrq-trigger", "c").context("cannot make the kernel panic")?;
    }
    locked
}

fn leave_evidence(daemon: &Daemon) {
    if daemon.measurer.is_open() {
        let _ = daemon.measurer.extend();
    }
    daemon.outlets.flush();
    // For the event log and the journal to write. A disk that hangs must not put the panic off.
    std::thread::sleep(Duration::from_millis(500));
    let (done, synced) = std::sync::mpsc::channel();
    let _ = std::thread::Builder::new().spawn(move || {
        rustix::fs::sync();
        done.send(())
    });
    let _ = synced.recv_timeout(Duration::from_secs(5));
}

fn event(finding: &Finding) -> Event {
    Event {
        time: finding.found,
        verdict: Verdict::Detected,
        reason: Reason::KernelModified,
        hook: Hook::Watch,
        path: std::path::Path::new("kernel").into(),
        filesystem: None,
        pid: finding.pid.unwrap_or(0),
        uid: 0,
        auid: None,
        session: None,
        terminal: None,
        arguments: Vec::new(),
        exe: String::new(),
        exe_hex: None,
        parent: String::new(),
        parent_pid: 0,
        profile: Name::HOST.into(),
        count: 1,
        sha256: None,
        size: None,
        id: None,
        unit: None,
        container: None,
        container_id: None,
        image: None,
        pod: None,
        namespace: None,
        image_id: None,
        layer: None,
        advice: None,
        finding: Some(Box::new(Finding {
            address: None,
            ..finding.clone()
        })),
    }
}
