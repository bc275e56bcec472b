//! What the thread that watches the kernel shares with the others.

use std::sync::{
    Mutex,
    mpsc::{self, Receiver, Sender},
};

use anyhow::Context;
use binauth_host::sync::lock;
use binauth_kernel::watch::{Finding, Report};
use binauth_policy::text::counted;
use jiff::Timestamp;

use crate::control::protocol::{Status, WatchStatus};

pub(super) enum Wake {
    /// The programs in the kernel have something to tell. The sender waits until this is dropped.
    Notice(#[expect(dead_code, reason = "is only dropped")] Sender<()>),
    Request(Sender<Report>),
}

#[derive(Default)]
pub(super) struct Published {
    pub(super) findings: Vec<Finding>,
    pub(super) last_check: Option<WatchStatus>,
    /// Why the watch is not as the configuration asks.
    pub(super) fault: Option<String>,
}

pub(super) struct KernelWatch {
    pub(super) published: Mutex<Published>,
    pub(super) wake: Sender<Wake>,
    /// For the thread to take.
    pub(super) inbox: Mutex<Option<Receiver<Wake>>>,
}

impl Default for KernelWatch {
    fn default() -> Self {
        let (wake, inbox) = mpsc::channel();
        Self {
            published: Mutex::default(),
            wake,
            inbox: Some(inbox).into(),
        }
    }
}

impl KernelWatch {
    pub(super) fn check_now(&self) -> anyhow::Result<Report> {
        let (reply, report) = mpsc::channel();
        let _ = self.wake.send(Wake::Request(reply));
        report
            .recv()
            .ok()
            .context("the watch over the kernel has stopped")
    }

    pub(super) fn publish(&self, report: &Report) {
        let mut not_watched: Vec<_> = report.not_watched.iter().map(|it| it.what).collect();
        not_watched.sort();
        not_watched.dedup();
        let mut published = lock(&self.published);
        published.findings.clone_from(&report.findings);
        published.last_check = Some(WatchStatus {
            checked: Timestamp::now(),
            not_watched,
        });
    }

    pub(super) fn describe(&self, status: &mut Status) {
        let published = lock(&self.published);
        status.kernel_watch.clone_from(&published.last_check);
        status.kernel_findings = published.findings.len();
        if let Some(first) = published.findings.first() {
            status.kernel_locked = binauth_kernel::lock::is_set();
            let locked = if status.kernel_locked {
                ", and takes no more code until the next boot"
            } else {
                ""
            };
            status.warnings.push(format!(
                "the running kernel has been modified{locked}; `binauth kernel check` shows {}, of which the first is {first}",
                counted(published.findings.len(), "finding"),
            ));
        }
        status.warnings.extend(published.fault.clone());
    }
}
