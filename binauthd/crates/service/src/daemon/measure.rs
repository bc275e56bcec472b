//! What goes into the measurement list, and every way in which it can come to lack something.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Seek},
    os::fd::AsRawFd,
    path::Path,
};

use anyhow::{Context, ensure};
use binauth_common::{
    event::{Hook, Kind as EventKind},
    state::Counters,
};
use binauth_host::{
    file::{self, open_regular},
    filesystems::local_magic,
    processes::{self, Mapping},
};
use binauth_kernel::Group;
use binauth_policy::{Digest, Mode, Mount, Mounts, RawPath, Reason, paths};
use binauth_trust::bundle::Applied;

use super::{Daemon, core::Core, handlers::Caller};
use crate::attest::{Entry, Kind, Nonce, Report};

pub(super) const NO_HOOKS: &str = "the hooks did not run";
/// A JIT compiler's memfd may be sparse, and terabytes long.
const MAX_FOREIGN_FILE: u64 = 256 << 20;

/// Whether such an event belongs in the list. Other refusals are of acts, after which no new file
/// runs.
pub(super) fn is_wanted(kind: EventKind, hook: Hook, reason: Reason) -> bool {
    let is_of_content = match hook {
        Hook::Ptrace | Hook::Bpf | Hook::Call => false,
        // Of a pinned file.
        Hook::Open => !matches!(reason, Reason::CodeInjection | Reason::Sealed),
        // To the code of running processes.
        Hook::Write => reason == Reason::InUse,
        Hook::Exec | Hook::Mmap | Hook::Mprotect | Hook::Script | Hook::Module | Hook::Kexec => {
            true
        }
    };
    kind == EventKind::Ran || kind == EventKind::WouldDeny && is_of_content
}

impl Core {
    pub(super) fn start_measuring(&self, is_boot: bool, is_ring_kept: bool) {
        let has_list = Path::new(paths::MEASUREMENTS).exists();
        if has_list || self.config.attestation.measure && is_boot {
            self.open_list();
        }
        if has_list && !is_ring_kept {
            self.measurer
                .gap("the hooks were detached, or replaced by an incompatible version");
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
            let identity = (mapping.device, mapping.inode);
            if seen.contains(&identity) {
                continue;
            }
            let sha256 = match self.hash_mapped(&mapping) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                hashed => hashed.ok(),
            };
            seen.insert(identity);
            self.measurer.add(Entry {
                path: Some(mapping.path),
                ..Entry::new(Kind::Ran, sha256)
            });
        }
    }

    /// Fails with `NotFound` if the mapping has ended. A filesystem that is mounted nowhere is a
    /// memfd's or the initramfs, and a server's could stall the daemon.
    fn hash_mapped(&self, mapping: &Mapping) -> io::Result<Digest> {
        if self.filesystems.is_local(mapping.device) {
            return file::sha256(&open_regular(&mapping.link)?);
        }
        let own = Mounts::parse(&fs::read(format!("/proc/{}/mountinfo", mapping.pid))?);
        let mut mounts = own.iter().chain(self.filesystems.mounts.iter());
        // A process that is left over from the initramfs may still have that among its mounts.
        let is_remote = |mount: &Mount| local_magic(mount).is_none() && mount.kind != "rootfs";
        if mounts.any(|mount| mount.device == mapping.device && is_remote(mount)) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let file = open_regular(&mapping.link)?;
        if file.metadata()?.len() > MAX_FOREIGN_FILE {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        file::sha256(&file)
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
        if (self.groups().iter()).any(|group| group.name == Group::Kernel && !group.ok) {
            measurer.gap("the hooks for modules do not work");
        }
        let Some(statistics) = self.statistics() else {
            return measurer.gap(NO_HOOKS);
        };
        let Counters {
            unmeasured,
            unreported,
            ..
        } = statistics.counters;
        let has_lost = |(&hook, [would_deny, _]): (&Hook, [[u64; _]; 2])| {
            let mut by_reason = Reason::ALL.iter().zip(would_deny);
            by_reason
                .any(|(&reason, count)| count > 0 && is_wanted(EventKind::WouldDeny, hook, reason))
        };
        if unmeasured > 0 || Hook::ALL.iter().zip(unreported).any(has_lost) {
            measurer.gap("the kernel's ring buffer was full");
        }
    }
}

/// Lists what has run so far, so that the next entry comes after it.
pub(super) fn catch_up(daemon: &Daemon) {
    if daemon.measurer.is_open() {
        daemon.events.flush_measurements();
    }
}

/// Covers whatever ran before it was asked for.
pub(super) fn report(daemon: &Daemon, nonce: Option<&Nonce>) -> anyhow::Result<Report> {
    ensure!(
        daemon.events.flush_measurements(),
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
    let has_room = (daemon.measurer).with_list(|list| Ok(list.has_room_for_request(caller.uid)))?;
    ensure!(
        has_room,
        "the measurement list takes no more requests from you until the next boot"
    );
    let file = local_file(daemon, caller, descriptor)?;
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

/// The caller's own open file, so that it proves the right to read. Others could stall the daemon,
/// or, as in /proc, show it more than they show the caller.
fn local_file(daemon: &Daemon, caller: Caller, descriptor: i32) -> anyhow::Result<File> {
    const OTHER: &str = "only regular files on local filesystems are measured";
    let device = file::place_of_descriptor(caller.pid, descriptor)?.device;
    let magic = daemon.core().filesystems.magic(device).context(OTHER)?;
    let mut file = caller.descriptor(descriptor)?;
    ensure!(
        rustix::fs::fstatfs(&file)?.f_type as u32 == magic && file.metadata()?.is_file(),
        OTHER
    );
    file.rewind()?;
    Ok(file)
}
