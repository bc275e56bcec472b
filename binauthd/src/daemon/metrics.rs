//! `GET /metrics`, in Prometheus's text format. No label holds anything that a user chose.

use std::{
    collections::BTreeMap,
    fmt::{Display, Write},
    io,
    sync::Arc,
    time::Duration,
};

use binauth_common::{
    event::{Cause, Hook},
    state::Counters,
};
use bytemuck::Zeroable;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    task::spawn_blocking,
    time::{sleep, timeout},
};
use tracing::warn;

use super::{Daemon, handlers, lock};
use crate::{
    control::{
        Verdict,
        protocol::{ProfileStatus, Status},
    },
    policy::{Mode, Name, Reason},
};

const MAX_CONNECTIONS: usize = 32;
const MAX_REQUEST_LEN: u64 = 16 << 10;
const PATIENCE: Duration = Duration::from_secs(10);
/// At boot the address may not exist yet.
const REBIND_INTERVAL: Duration = Duration::from_secs(10);

/// A failure is reported, and stops nothing.
pub(super) async fn bind(daemon: &Daemon) -> Option<TcpListener> {
    let address = daemon.config.borrow().metrics.listen;
    let (listener, fault) = match address {
        None => (None, None),
        Some(address) => match TcpListener::bind(address).await {
            Ok(listener) => (Some(listener), None),
            Err(error) => (
                None,
                Some(format!("cannot serve metrics on {address}: {error}")),
            ),
        },
    };
    let mut known = lock(&daemon.metrics_fault);
    if let Some(fault) = fault.as_ref().filter(|_| fault != *known) {
        warn!("{fault}");
    }
    *known = fault;
    listener
}

pub(super) async fn serve(daemon: Arc<Daemon>, mut listener: Option<TcpListener>) {
    let mut config = daemon.config.subscribe();
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let address = config.borrow_and_update().metrics.listen;
        tokio::select! {
            _ = config.wait_for(|config| config.metrics.listen != address) => {}
            () = sleep(REBIND_INTERVAL), if listener.is_none() && address.is_some() => {}
            () = accept(&daemon, listener.as_ref(), &slots), if listener.is_some() => {}
        }
        drop(listener);
        listener = bind(&daemon).await;
    }
}

async fn accept(daemon: &Arc<Daemon>, listener: Option<&TcpListener>, slots: &Arc<Semaphore>) {
    while let (Some(listener), Ok(slot)) = (listener, slots.clone().acquire_owned().await) {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let daemon = daemon.clone();
        tokio::spawn(async move {
            // A peer that is slow, gone or not speaking HTTP gets no answer.
            let _ = answer(daemon, stream).await;
            drop(slot);
        });
    }
}

async fn answer(daemon: Arc<Daemon>, mut stream: TcpStream) -> io::Result<()> {
    let request = timeout(PATIENCE, request_line(&mut stream)).await??;
    let mut words = request.split([' ', '?']);
    let (method, path) = (words.next(), words.next());
    let (status, body) = match (method, path) {
        (Some("GET" | "HEAD"), Some("/metrics")) => {
            ("200 OK", spawn_blocking(move || render(&daemon)).await?)
        }
        (Some("GET" | "HEAD"), Some("/healthz")) => {
            match spawn_blocking(move || daemon.core().status().hooks_live).await? {
                true => ("200 OK", "The hooks are live\n".into()),
                false => (
                    "503 Service Unavailable",
                    "The hooks are not running\n".into(),
                ),
            }
        }
        (Some("GET" | "HEAD"), _) => ("404 Not Found", "See /metrics\n".into()),
        _ => ("405 Method Not Allowed", "Use GET\n".into()),
    };
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nConnection: close\r\n\r\n{}",
        body.len(),
        if method == Some("HEAD") { "" } else { &body },
    );
    timeout(PATIENCE, stream.write_all(response.as_bytes())).await?
}

/// Reads the headers as well, since closing with them unread would reset the connection.
async fn request_line(stream: &mut TcpStream) -> io::Result<String> {
    let mut lines = BufReader::new(stream.take(MAX_REQUEST_LEN)).lines();
    let first = lines.next_line().await?.unwrap_or_default();
    while lines
        .next_line()
        .await?
        .is_some_and(|header| !header.is_empty())
    {}
    Ok(first)
}

#[derive(Default)]
pub(super) struct Page(String);

impl Page {
    pub(super) fn family<V: Display>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (String, V)>,
    ) {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        let _ = writeln!(
            self.0,
            "# HELP binauth_{name} {help}\n# TYPE binauth_{name} {kind}"
        );
        for (labels, value) in samples {
            let _ = writeln!(self.0, "binauth_{name}{labels} {value}");
        }
    }

    pub(super) fn single(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, help, [(String::new(), value)]);
    }
}

/// The refusals that any host can see, whatever its settings.
fn is_usual(hook: Hook, reason: Reason) -> bool {
    match hook {
        Hook::Exec | Hook::Mmap | Hook::Mprotect => {
            reason != Reason::Enrolled && reason < Reason::InUse
        }
        Hook::Module => matches!(reason, Reason::NotEnrolled | Reason::Modified),
        _ => hook == Hook::Write && reason == Reason::InUse,
    }
}

/// Only the profiles of the present configuration are labels.
fn profile_families(page: &mut Page, status: &Status, refusals: &BTreeMap<(Name, Verdict), u64>) {
    let modes = status
        .profiles
        .iter()
        .flat_map(|ProfileStatus { name, mode, .. }| {
            [Mode::Audit, Mode::Enforce].map(|label| {
                (
                    format!(r#"{{profile="{name}",mode="{label}"}}"#),
                    u8::from(*mode == label),
                )
            })
        });
    page.family(
        "profile_mode",
        "1 for the mode in effect in each profile.",
        modes,
    );
    let refusals = status
        .profiles
        .iter()
        .flat_map(|ProfileStatus { name, .. }| {
            [Verdict::Denied, Verdict::WouldDeny].map(|verdict| {
                let count = refusals.get(&(name.clone(), verdict)).copied().unwrap_or(0);
                (
                    format!(r#"{{profile="{name}",verdict="{verdict}"}}"#),
                    count,
                )
            })
        });
    page.family(
        "profile_refusals_total",
        "Refusals in each profile.",
        refusals,
    );
    page.single(
        "sealed",
        "1 while changes need a signature.",
        u8::from(status.sealed),
    );
}

fn render(daemon: &Daemon) -> String {
    let tally = daemon.events.tally();
    let status = handlers::status(daemon);
    let counters = daemon
        .core()
        .statistics()
        .map_or_else(Counters::zeroed, |statistics| statistics.counters);
    let mut decisions = tally.refusals;
    let mut dropped = tally.dropped;
    for &hook in Hook::ALL {
        if matches!(
            hook,
            Hook::Exec | Hook::Mmap | Hook::Mprotect | Hook::Script | Hook::Module | Hook::Kexec
        ) {
            let allowed = counters.tag_hits[hook as usize] + counters.walked[hook as usize];
            decisions.insert((hook, Verdict::Allowed, Reason::Enrolled), allowed);
        }
        for (by_reason, enforcing) in counters.unreported[hook as usize].iter().zip([false, true]) {
            for (&count, &reason) in by_reason.iter().zip(Reason::ALL) {
                // A series that starts at zero lets `increase()` see the first refusal.
                if count > 0 || is_usual(hook, reason) {
                    *decisions
                        .entry((hook, Verdict::new(reason, enforcing), reason))
                        .or_default() += count;
                }
                dropped += count;
            }
        }
    }
    let modes = ["audit", "enforce", "off"].map(|mode| {
        (
            format!(r#"{{mode="{mode}"}}"#),
            u8::from(status.mode == mode),
        )
    });
    let invalidations = Cause::ALL
        .iter()
        .zip(counters.invalidations)
        .map(|(cause, count)| (format!(r#"{{cause="{cause}"}}"#), count));
    let decisions = decisions
        .into_iter()
        .map(|((hook, verdict, reason), count)| {
            (
                format!(r#"{{hook="{hook}",verdict="{verdict}",reason="{reason}"}}"#),
                count,
            )
        });
    let mut page = Page::default();
    page.family("mode", "1 for the mode in effect.", modes);
    page.single(
        "enforcing",
        "1 if the canary has just been refused.",
        u8::from(status.enforcing),
    );
    page.single(
        "hooks_live",
        "1 if the hooks have just seen the canary, in either mode.",
        u8::from(status.hooks_live),
    );
    page.single(
        "warnings",
        "Warnings that `binauth status` shows.",
        status.warnings.len(),
    );
    page.single(
        "policy_serial",
        "Rises with every change of the policy.",
        status.serial,
    );
    page.single("records", "Records in the policy.", status.records);
    page.single(
        "cache_hits_total",
        "Checks that needed no hashing.",
        status.cache.hits,
    );
    page.single(
        "cache_misses_total",
        "Checks that hashed the file.",
        status.cache.misses,
    );
    page.single("cache_entries", "Files in the cache.", status.cache.entries);
    page.single(
        "cache_capacity",
        "Files that the cache can hold before it grows.",
        status.cache.capacity,
    );
    page.family(
        "cache_invalidations_total",
        "Cached files that were changed, renamed or evicted.",
        invalidations,
    );
    page.family("decisions_total", "Verdicts of the hooks.", decisions);
    profile_families(&mut page, &status, &tally.by_profile);
    page.single(
        "events_dropped_total",
        "Refusals that are missing from `binauth events`.",
        dropped,
    );
    page.single(
        "log_lines_dropped_total",
        "Lines that are missing from the journal.",
        tally.unlogged + daemon.log.dropped_lines(),
    );
    super::fleet_metrics::render(&mut page, &status);
    page.0
}
