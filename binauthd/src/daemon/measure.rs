//! What goes into the measurement list, and every way in which it can come to lack something.

use std::{collections::HashSet, fs, os::fd::AsRawFd, path::Path};

use anyhow::{Context, ensure};
use binauth_common::event::{Hook, Kind as EventKind};

use super::{Daemon, core::Core, handlers::Caller};
use crate::{
    attest::{Entry, Kind, Nonce, Report},
    bundle::Applied,
    host::{
        file::{self, open_regular},
        processes,
    },
    kernel::KernelEvent,
    paths,
    policy::{Digest, Mode, RawPath},
};

pub(super) const NO_HOOKS: &str = "the hooks did not run";

/// Other hooks' refusals are of acts, after which no new file runs.
const CODE_HOOKS: [Hook; 6] = [
    Hook::Exec,
    Hook::Mmap,
    Hook::Mprotect,
    Hook::Script,
    Hook::Module,
    Hook::Kexec,
];

/// The kind of entry that an event calls for, if any.
pub(super) fn kind_of(event: &KernelEvent) -> Option<Kind> {
    match event.kind {
        EventKind::Ran => Some(Kind::Ran),
        EventKind::WouldDeny if CODE_HOOKS.contains(&event.hook) => Some(Kind::WouldDeny),
        _ => None,
    }
}

impl Core {
    pub(super) fn start_measuring(&self, is_boot: bool, were_hooks_pinned: bool) {
        let has_list = Path::new(paths::MEASUREMENTS).exists();
        if has_list || self.config.attestation.measure && is_boot {
            self.open_list();
        }
        if has_list && !were_hooks_pinned {
            self.measurer.gap("the hooks were detached");
        }
        self.measure_state();
    }

    fn open_list(&self) {
        if !self.measurer.open(self.config.attestation.pcr) {
            return;
        }
        // No hook saw these being mapped.
        let mut seen = HashSet::new();
        for mapping in processes::mappings() {
            if self.filesystems.is_local(mapping.device)
                && let Ok(file) = open_regular(&mapping.link)
                && seen.insert((mapping.device, mapping.inode))
            {
                self.measurer.add(Entry {
                    path: Some(mapping.path),
                    ..Entry::new(Kind::Ran, file::sha256(&file).ok())
                });
            }
        }
    }

    /// Notes what has changed since it was last called, and what the kernel could not report.
    pub(super) fn measure_state(&self) {
        let (measurer, is_on) = (&self.measurer, self.config.attestation.measure);
        if is_on && !measurer.is_open() {
            self.open_list();
            measurer.gap("measuring began after boot");
        }
        if !measurer.is_open() {
            return;
        }
        let bundle = Applied::of(&self.policy).ok().flatten();
        let mode = if self.enforces() {
            Mode::Enforce
        } else {
            Mode::Audit
        };
        measurer.add(Entry::new(
            Kind::Config,
            Some(Digest::of(self.config.text.as_bytes())),
        ));
        measurer.add(Entry {
            serial: Some(self.policy.serial),
            mode: Some(mode.to_string()),
            ..Entry::new(Kind::Policy, bundle.map(|bundle| bundle.sha256))
        });
        if !is_on {
            measurer.gap("measuring was switched off");
        }
        let Some(statistics) = self.statistics() else {
            return measurer.gap(NO_HOOKS);
        };
        let would_deny = |hook| statistics.counters.unreported[hook as usize][0];
        if statistics.counters.unmeasured > 0
            || CODE_HOOKS
                .map(would_deny)
                .as_flattened()
                .iter()
                .any(|count| *count > 0)
        {
            measurer.gap("the kernel's ring buffer was full");
        }
    }
}

/// Lists what has run so far, so that the next entry comes after it.
pub(super) fn catch_up(daemon: &Daemon) {
    if daemon.measurer.is_open() {
        daemon.events.flush();
    }
}

/// Covers whatever ran before it was asked for.
pub(super) fn report(daemon: &Daemon, nonce: Option<&Nonce>) -> anyhow::Result<Report> {
    ensure!(
        daemon.events.flush(),
        "binauthd is behind with its events; try again"
    );
    let mut core = daemon.core();
    core.fly_canary();
    core.measure_state();
    drop(core);
    daemon.measurer.report(nonce)
}

/// Measures a file that the caller has open.
pub(super) fn request(daemon: &Daemon, caller: Caller, descriptor: i32) -> anyhow::Result<Entry> {
    let has_room = || {
        daemon.measurer.with_list(|list| {
            let has_room = list.has_room_for_request(caller.uid);
            ensure!(
                has_room,
                "the measurement list takes no more requests from you until the next boot"
            );
            Ok(())
        })
    };
    has_room()?;
    // The caller's own open file, so it proves the right to read.
    let file = caller.descriptor(descriptor)?;
    ensure!(
        file.metadata()?.is_file(),
        "only regular files are measured"
    );
    let entry = Entry {
        path: Some(RawPath::from(fs::read_link(format!(
            "/proc/self/fd/{}",
            file.as_raw_fd()
        ))?)),
        uid: Some(caller.uid),
        ..Entry::new(Kind::Requested, Some(caller.hash(file)?))
    };
    catch_up(daemon);
    (daemon.measurer).with_list(|list| Ok(list.add(entry.clone())?))?;
    (daemon.measurer.extend()).context("the file is in the list, but the PCR does not cover it")?;
    Ok(entry)
}
