//! The kernel that this process runs on.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use binauth_common::{profile::Features, state::ModeWord};
use binauth_host::{
    filesystems::Filesystems, inspect::open_regular, processes, sys::release_free_memory,
};
use binauth_policy::{Delta, Item, Mounts, Policy, Preview};
use tracing::error;

use crate::{
    Canary, HookStatus, Hooks, Kernel, Prober, SealMark, Setup, SharedProber, Statistics,
    are_hooks_pinned, fitness,
    layout::is_overlay_loaded,
    outgoing::{OutgoingHooks, detach},
    prehash::PrehashedFiles,
};

/// A cached verdict depends on the sequence numbers of dentries, and those take far longer to wrap.
const TAG_LIFETIME: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct RunningKernel {
    attached: Option<Attached>,
    prober: SharedProber,
}

struct Attached {
    hooks: Hooks,
    prehashed: PrehashedFiles,
    /// Whether overlayfs was loaded by the time that the hooks were attached.
    has_seen_overlay: bool,
    tags_expired: Instant,
}

impl RunningKernel {
    /// Lets other threads ask whichever hooks are attached.
    pub fn prober(&self) -> SharedProber {
        self.prober.clone()
    }

    fn replace_hooks(&mut self, setup: &Setup<'_>) -> anyhow::Result<()> {
        // The old hooks distrust their digests after a sleep, but a cached verdict skips that check.
        if let Some(Attached { hooks, .. }) = &mut self.attached
            && hooks.have_slept()
        {
            hooks.expire_tags();
        }
        let (mut prehashed, outgoing) = (PrehashedFiles::default(), OutgoingHooks::hold());
        self.prober.begin_replacement();
        let hooks = Hooks::attach(setup, |prober, features| {
            guard_mapped_files(prober, setup.filesystems);
            if features.has_any(Features::BY_PROGRAM) {
                hash_running_programs(prober);
            }
            prehashed.add(setup.policy.records(), features, setup.filesystems, prober);
        });
        // Before the old hooks are dropped, so that no canary goes to hooks that are gone.
        self.prober
            .end_replacement(hooks.as_ref().ok().map(|hooks| hooks.prober.clone()));
        let hooks = hooks?;
        for fault in hooks
            .status
            .groups
            .iter()
            .filter_map(|group| group.fault.as_ref())
        {
            error!("{fault}");
        }
        self.attached = Some(Attached {
            hooks,
            prehashed,
            has_seen_overlay: is_overlay_loaded(),
            tags_expired: Instant::now(),
        });
        outgoing.detach().unload_later();
        release_free_memory();
        Ok(())
    }
}

impl Kernel for RunningKernel {
    fn hooks(&self) -> Option<&HookStatus> {
        Some(&self.attached.as_ref()?.hooks.status)
    }

    fn attach(&mut self, setup: &Setup<'_>) -> anyhow::Result<()> {
        if self.attached.is_some() || are_hooks_pinned() {
            return self.replace_hooks(setup);
        }
        fitness::require(fitness::settings())?;
        // Each attempt pins a cache.
        self.replace_hooks(setup).inspect_err(|_| drop(detach()))
    }

    fn can_apply(&self, delta: &Delta, mounts: &Mounts) -> bool {
        self.attached
            .as_ref()
            .is_none_or(|attached| attached.hooks.can_apply(delta, mounts))
    }

    fn apply(&mut self, change: Preview<'_>, filesystems: &Filesystems) -> anyhow::Result<()> {
        let Some(Attached {
            hooks, prehashed, ..
        }) = &mut self.attached
        else {
            return Ok(());
        };
        hooks.apply(change, &filesystems.mounts)?;
        let added = change.delta.added.iter().filter_map(Item::record);
        let removed = change.delta.removed.iter().filter_map(Item::record);
        prehashed.remove(removed.clone());
        let left = removed.flat_map(|record| change.records_at(&record.path));
        prehashed.add(
            added.chain(left),
            hooks.status.features,
            filesystems,
            &hooks.prober,
        );
        Ok(())
    }

    fn can_follow(&self, filesystems: &Filesystems) -> bool {
        let Some(Attached {
            hooks,
            has_seen_overlay,
            ..
        }) = &self.attached
        else {
            return true;
        };
        // The hooks learn the layout of overlayfs from its module, when they are loaded.
        let has_new_overlay = !has_seen_overlay
            && !hooks.status.features.has_any(Features::OVERLAY)
            && filesystems
                .mounts
                .iter()
                .any(|mount| mount.kind == "overlay")
            && is_overlay_loaded();
        !has_new_overlay && !hooks.have_slept() && hooks.are_for(&filesystems.profiles)
    }

    fn follow(&mut self, policy: &Policy, old: &Mounts, new: &Filesystems) -> anyhow::Result<()> {
        if let Some(Attached { hooks, .. }) = &mut self.attached {
            hooks.set_filesystems(&new.trusted)?;
            hooks.remount(policy, old, &new.mounts)?;
        }
        Ok(())
    }

    fn set_mode(&mut self, mode: ModeWord, filesystems: &Filesystems) {
        let Some(Attached { hooks, .. }) = &self.attached else {
            return;
        };
        // Files may have been enrolled while they were mapped.
        if mode.enforces(0) || mode.enforces(u64::MAX) {
            guard_mapped_files(&hooks.prober, filesystems);
        }
        hooks.set_mode(mode);
    }

    fn set_seal(&mut self, lifted_until: u64, mark: Option<SealMark>) -> anyhow::Result<()> {
        if let Some(Attached { hooks, .. }) = &self.attached {
            hooks.seal_from(lifted_until);
        }
        Ok(SealMark::set(mark)?)
    }

    fn abandon_cache(&mut self, filesystems: &Filesystems) -> anyhow::Result<()> {
        if let Some(Attached { hooks, .. }) = &mut self.attached {
            hooks.abandon_cache(&filesystems.trusted)?;
        }
        Ok(())
    }

    fn expire_tags(&mut self) {
        let Some(attached) = &mut self.attached else {
            return;
        };
        attached.hooks.follow_calendar();
        if attached.tags_expired.elapsed() > TAG_LIFETIME {
            attached.hooks.expire_tags();
            attached.tags_expired = Instant::now();
        }
    }

    fn canary(&self) -> Canary {
        self.prober.canary()
    }

    fn statistics(&self) -> Option<Statistics> {
        self.prober.statistics()
    }
}

/// Protects from writers the files that were mapped before the hooks could check them.
fn guard_mapped_files(prober: &Prober, filesystems: &Filesystems) {
    let mut seen = HashSet::new();
    for mapping in processes::mappings() {
        if filesystems.is_local(mapping.device)
            && seen.insert((mapping.device, mapping.inode, mapping.path))
        {
            // Fails only if the process has just ended.
            let _ = open_regular(&mapping.link).and_then(|file| prober.guard(&file));
        }
    }
}

/// Refills a new cache: the hooks recognise interpreters and the daemon by their digests.
fn hash_running_programs(prober: &Prober) {
    for pid in processes::pids() {
        let program = open_regular(format!("/proc/{pid}/exe").as_ref());
        // The hooks decline a program on a filesystem that could make this hang.
        let _ = program.and_then(|file| prober.authenticate(&file));
    }
}
