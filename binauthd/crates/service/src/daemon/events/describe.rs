//! Turns the kernel's terse report into an event that explains itself.

use std::{collections::HashMap, os::unix::fs::MetadataExt};

use binauth_common::{decision::Layer, event::Hook};
use binauth_host::{background, clock::boot_time, containers::Container, inspect};
use binauth_kernel::KernelEvent;
use binauth_policy::{
    Digest, FileFacts, FilePlace, Mounts, Policy, Privileges, RawPath, Reason, Record,
};
use jiff::{SignedDuration, Timestamp};

use super::image_refusals::UNCOVERED;
use crate::{
    control::{ContainerLayer, Event, Verdict},
    daemon::rate_limit::RateLimit,
    enforcer::State,
};

/// Anyone can cause a refusal, so hashing for events is bounded.
const HASH_BURST_BYTES: u64 = 1 << 30;
const HASH_BYTES_PER_SECOND: u64 = 8 << 20;
const MAX_REMEMBERED: usize = 1024;

/// The path by which the host knows a place, if it does.
fn host_path(mounts: &Mounts, place: &FilePlace) -> Option<RawPath> {
    mounts.paths_of(place).into_iter().next()
}

/// Hashes refused files that the kernel had no reason to hash.
pub(super) struct Digests {
    limit: RateLimit,
    /// By device, inode, size and change time.
    remembered: HashMap<(u64, u64, u64, i64, i64), Digest>,
}

impl Digests {
    pub(super) fn new() -> Self {
        Self {
            limit: RateLimit::new(HASH_BURST_BYTES, HASH_BYTES_PER_SECOND),
            remembered: HashMap::new(),
        }
    }

    /// The digest and size of the file at `path`, if that is still the refused one.
    pub(super) fn of(
        &mut self,
        path: &RawPath,
        mounts: &Mounts,
        event: &KernelEvent,
    ) -> Option<(Digest, u64)> {
        let handle = background::find(path.as_path(), mounts).ok()?;
        let metadata = handle
            .metadata()
            .ok()
            .filter(|metadata| metadata.is_file() && metadata.ino() == event.inode)?;
        let size = metadata.len();
        let key = (
            metadata.dev(),
            metadata.ino(),
            size,
            metadata.ctime(),
            metadata.ctime_nsec(),
        );
        if let Some(digest) = event.sha256.or_else(|| self.remembered.get(&key).copied()) {
            return Some((digest, size));
        }
        self.limit.allows(size).then_some(())?;
        let file = inspect::reopen_regular(&handle).ok()?;
        let (digest, _) = Digest::read(std::io::Read::take(file, size)).ok()?;
        if self.remembered.len() >= MAX_REMEMBERED {
            self.remembered.clear();
        }
        self.remembered.insert(key, digest);
        Some((digest, size))
    }
}

pub(super) fn wall_time(since_boot: u64) -> Timestamp {
    let age = SignedDuration::from_nanos(boot_time().saturating_sub(since_boot) as i64);
    Timestamp::now().checked_sub(age).unwrap_or_default()
}

/// Whether the file is on a container's own filesystem, where the host's paths mean nothing.
fn is_in_container(state: &State, event: &KernelEvent) -> bool {
    event.layer != Layer::NONE
        && state
            .config
            .profiles
            .numbered(event.profile)
            .settings
            .containers
}

/// The path by which the host knows the event's file, if it does.
pub(super) fn host_path_of_file(state: &State, event: &KernelEvent) -> Option<RawPath> {
    if is_in_container(state, event) {
        None
    } else {
        host_path(&state.filesystems.mounts, &event.file)
    }
}

/// The same, if reading the file there cannot hang on a server.
pub(super) fn readable_path(state: &State, event: &KernelEvent) -> Option<RawPath> {
    if state.filesystems.is_local(event.file.device) {
        host_path_of_file(state, event)
    } else {
        None
    }
}

fn is_about_a_file(hook: Hook) -> bool {
    matches!(
        hook,
        Hook::Exec | Hook::Mmap | Hook::Mprotect | Hook::Script
    )
}

pub(super) fn describe(
    state: &State,
    policy: &Policy,
    event: &KernelEvent,
    verdict: Verdict,
    content: Option<(Digest, u64)>,
    container: Option<Container>,
) -> Event {
    let view = state.filesystems.view(policy);
    let profile = view.profiles.numbered(event.profile);
    let is_in_container = is_in_container(state, event);
    let mut reason = event.reason;
    let record = match content {
        Some((sha256, size)) => {
            let facts = FileFacts {
                place: event.file.clone(),
                sha256,
                size,
                privileges: Privileges::default(),
            };
            let assessment = view.assess(&facts);
            // With the digest we can say more than the kernel could, unless the file has changed.
            if matches!(
                reason,
                Reason::NotEnrolled | Reason::Modified | Reason::DigestUnavailable
            ) && assessment.reason != Reason::Enrolled
            {
                reason = assessment.reason;
            }
            assessment.record
        }
        None => {
            let mut records = if is_in_container {
                let is_own = |record: &&Record| {
                    event
                        .image
                        .is_none_or(|id| record.origin.image_id() == Some(id))
                };
                let path = event.file.path.as_path().into();
                view.policy.image_files_at(&path).filter(is_own).collect()
            } else {
                view.records_of(&event.file)
            };
            records.sort_by_key(|record| Some(record.sha256) != event.sha256);
            records.first().copied()
        }
    };
    let own_path = |place: &FilePlace| RawPath::from(place.path.as_path());
    let path = if is_in_container {
        Some(own_path(&event.file))
    } else {
        host_path(view.mounts, &event.file)
    };
    let is_overlay = |place: &FilePlace| {
        view.mounts
            .iter()
            .any(|mount| mount.device == place.device && mount.kind == "overlay")
    };
    let exe = match host_path(view.mounts, &event.exe) {
        Some(path) if !(profile.settings.containers && is_overlay(&event.exe)) => path,
        _ => own_path(&event.exe),
    };
    let is_unit = |name: &&str| {
        [".service", ".scope"]
            .iter()
            .any(|suffix| name.ends_with(suffix))
    };
    let unit = match container {
        Some(_) => None,
        None => event.cgroup.rsplit('/').find(is_unit),
    };
    let layer = match event.layer {
        _ if !profile.settings.containers || !is_about_a_file(event.hook) => None,
        Layer::NONE => Some(ContainerLayer::Volume),
        Layer::LOWER => Some(ContainerLayer::Image),
        _ => Some(ContainerLayer::Writable),
    };
    // Without a profile, a start may already end at the runtime's copy of itself.
    let is_a_runtime = ["runc", "crun"]
        .iter()
        .any(|name| event.exe.path.ends_with(name));
    let is_uncovered =
        container.is_some() && !profile.settings.containers && event.layer != Layer::NONE
            || is_a_runtime && !view.profiles.iter().any(|it| it.settings.containers);
    Event {
        image_id: event.image,
        layer,
        advice: (is_uncovered && verdict != Verdict::Allowed).then(|| UNCOVERED.into()),
        time: wall_time(event.time),
        verdict,
        reason,
        hook: event.hook,
        filesystem: path.is_none().then(|| event.file.device.to_string()),
        path: path.unwrap_or_else(|| event.file.path.as_path().into()),
        pid: event.pid,
        uid: event.uid,
        auid: event.login_uid,
        session: event.session,
        terminal: event.terminal.clone(),
        arguments: event.arguments.clone(),
        exe: String::from_utf8_lossy(exe.as_bytes()).into(),
        exe_hex: str::from_utf8(exe.as_bytes())
            .is_err()
            .then(|| hex::encode(exe.as_bytes())),
        parent: event.parent.clone(),
        parent_pid: event.parent_pid,
        profile: profile.name.to_string(),
        count: 1,
        sha256: content.map(|(digest, _)| digest).or(event.sha256),
        size: content.map(|(_, size)| size),
        id: record.map(|record| record.origin.id.clone()),
        unit: unit.map(String::from),
        container: container
            .as_ref()
            .map(|it| it.name.clone().unwrap_or_else(|| it.id.clone())),
        container_id: container.as_ref().map(|it| it.id.clone()),
        image: container.as_ref().and_then(|it| it.image.clone()),
        namespace: container.as_ref().and_then(Container::namespace),
        pod: container.and_then(|it| it.pod),
        finding: None,
    }
}
