//! What goes into the measurement list, and every way in which it can come to lack something.

use std::{collections::HashSet, fs, io, path::Path};

use binauth_common::{
    event::{Hook, Kind as EventKind},
    state::Counters,
};
use binauth_host::{
    filesystems::{Filesystems, local_magic},
    inspect::{self, open_regular},
    processes::{self, Mapping},
};
use binauth_kernel::Group;
use binauth_policy::{Digest, Mode, Mount, Mounts, Reason, paths};
use binauth_trust::bundle::Applied;

use super::measurer::Measurer;
use crate::{
    attest::{Entry, Kind},
    enforcer::{Handle, Now, State},
};

pub(super) const NO_HOOKS: &str = "the hooks did not run";
/// A JIT compiler's memfd may be sparse, and terabytes long.
const MAX_FOREIGN_FILE: u64 = 256 << 20;

/// Whether such an event belongs in the list. Other refusals are of acts, after which no new file
/// runs.
pub(super) fn is_wanted(kind: EventKind, hook: Hook, reason: Reason) -> bool {
    let is_of_content = match hook {
        Hook::Ptrace | Hook::Bpf | Hook::Call | Hook::Watch => false,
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

/// Takes up this boot's list, or begins it.
pub(super) fn start(measurer: &Measurer, enforcer: &Handle, is_boot: bool, is_ring_kept: bool) {
    let (state, has_list) = (enforcer.state(), Path::new(paths::MEASUREMENTS).exists());
    if has_list || state.config.attestation.measure && is_boot {
        open_list(measurer, &state);
    }
    if has_list && !is_ring_kept {
        measurer.gap("the hooks were detached, or replaced by an incompatible version");
    }
    follow(measurer, enforcer);
}

/// Notes the state after a change, and begins the list if that has switched measuring on.
pub(super) fn follow(measurer: &Measurer, enforcer: &Handle) {
    let state = enforcer.state();
    if state.config.attestation.measure && !measurer.is_open() {
        open_list(measurer, &state);
        measurer.gap("measuring began after boot");
    }
    note_state(measurer, enforcer);
}

fn open_list(measurer: &Measurer, state: &State) {
    if !measurer.open(state.config.attestation.pcr) {
        return;
    }
    // No hook saw these being mapped.
    let mut seen = HashSet::new();
    for mapping in processes::mappings() {
        let identity = (mapping.device, mapping.inode);
        if seen.contains(&identity) {
            continue;
        }
        let sha256 = match hash_mapped(&state.filesystems, &mapping) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            hashed => hashed.ok(),
        };
        seen.insert(identity);
        measurer.add(Entry {
            path: Some(mapping.path),
            ..Entry::new(Kind::Ran, sha256)
        });
    }
}

/// Fails with `NotFound` if the mapping has ended. A filesystem that is mounted nowhere is a
/// memfd's or the initramfs, and a server's could stall the daemon.
fn hash_mapped(filesystems: &Filesystems, mapping: &Mapping) -> io::Result<Digest> {
    if filesystems.is_local(mapping.device) {
        return inspect::sha256(&open_regular(&mapping.link)?);
    }
    let own = Mounts::parse(&fs::read(format!("/proc/{}/mountinfo", mapping.pid))?);
    let mut mounts = own.iter().chain(filesystems.mounts.iter());
    // A process that is left over from the initramfs may still have that among its mounts.
    let is_remote = |mount: &Mount| local_magic(mount).is_none() && mount.kind != "rootfs";
    if mounts.any(|mount| mount.device == mapping.device && is_remote(mount)) {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let file = open_regular(&mapping.link)?;
    if file.metadata()?.len() > MAX_FOREIGN_FILE {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    inspect::sha256(&file)
}

/// Notes what has changed since it was last called, and what the kernel could not report.
pub(super) fn note_state(measurer: &Measurer, enforcer: &Handle) {
    if !measurer.is_open() {
        return;
    }
    // Held until it is in the list, so that no older policy is listed after a newer one.
    let policy = enforcer.policy();
    let state = enforcer.state();
    let bundle = Applied::of(&policy).ok().flatten();
    measurer.add(Entry::new(
        Kind::Config,
        Some(Digest::of(state.config.text.as_bytes())),
    ));
    measurer.add(Entry {
        serial: Some(policy.serial),
        mode: Some(Mode::enforce_if(state.enforces(Now::read())).to_string()),
        ..Entry::new(Kind::Policy, bundle.map(|bundle| bundle.sha256))
    });
    drop(policy);
    if !state.config.attestation.measure {
        measurer.gap("measuring was switched off");
    }
    if state
        .groups()
        .iter()
        .any(|group| group.name == Group::Kernel && !group.ok)
    {
        measurer.gap("the hooks for modules do not work");
    }
    match enforcer.prober.statistics() {
        Some(statistics) if !state.is_cache_stale() => {
            if has_lost_entries(&statistics.counters) {
                measurer.gap("the kernel's ring buffer was full");
            }
        }
        _ => measurer.gap(NO_HOOKS),
    }
}

fn has_lost_entries(counters: &Counters) -> bool {
    let has_lost = |(&hook, [would_deny, _denied]): (&Hook, [[u64; _]; 2])| {
        let mut by_reason = Reason::ALL.iter().zip(would_deny);
        by_reason.any(|(&reason, count)| count > 0 && is_wanted(EventKind::WouldDeny, hook, reason))
    };
    counters.unmeasured > 0 || Hook::ALL.iter().zip(counters.unreported).any(has_lost)
}
