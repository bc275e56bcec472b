//! The pins that keep hooks and maps alive without a daemon.
//!
//! `channels-vN/` holds the maps that all hooks share, `cache-vN-ID-SLEPT/` a cache, and
//! `hooks-ID-on-CACHE/` the links of a complete set of hooks that keeps that cache right.
//! `watch-vN/` holds the maps and links of the watch over the kernel.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use aya::{
    maps::{MapData, MapInfo},
    programs::links::FdLink,
};
use binauth_common::{MAP_LAYOUT_VERSION, state::has_slept};
use binauth_host::{clock::time_asleep, files};
use binauth_policy::paths::PINS;

use crate::KernelError;

pub(crate) fn names() -> Vec<String> {
    let entries = fs::read_dir(PINS).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect()
}

fn path(name: &str) -> PathBuf {
    Path::new(PINS).join(name)
}

pub(crate) fn channels() -> PathBuf {
    path(&format!("channels-v{MAP_LAYOUT_VERSION}"))
}

/// One of the maps that all hooks share.
pub(crate) fn channel(name: &str) -> Result<MapData, KernelError> {
    Ok(MapData::from_pin(channels().join(name))?)
}

pub(crate) fn watch() -> PathBuf {
    path(&format!("watch-v{}", binauth_common::watch::VERSION))
}

pub fn are_hooks_pinned() -> bool {
    names().iter().any(|name| name.starts_with("hooks-"))
}

/// The pins of every complete set of hooks.
pub(crate) fn links() -> impl Iterator<Item = PathBuf> {
    let sets = names()
        .into_iter()
        .filter(|name| name.starts_with("hooks-"));
    let entries = sets.flat_map(|name| fs::read_dir(path(&name))).flatten();
    entries.flatten().map(|entry| entry.path())
}

/// Whether a program of this name is attached.
pub(crate) fn has_link(program: &str) -> bool {
    links().any(|link| {
        let pin = link.file_name().and_then(|name| name.to_str());
        pin.and_then(|pin| pin.split_once('-'))
            .is_some_and(|(_order, name)| name == program)
    })
}

/// Whether attached hooks have been reporting to the ring buffer that this version reads.
pub fn is_ring_kept() -> bool {
    are_hooks_pinned() && channels().exists()
}

/// The pins of one set of hooks.
pub(crate) struct Pins {
    id: u64,
    cache: String,
    pub(crate) cache_capacity: u32,
    /// For how long the host had slept when the cache was made.
    pub(crate) slept: u64,
}

impl Pins {
    /// Takes over the cache of the attached hooks, with its write guards, if it is large enough.
    /// A cache that no hooks are watching has missed writes, and is never reused. Nor is one from
    /// before a sleep.
    pub(crate) fn prepare(id: u64, cache_capacity: u32) -> Result<Self, KernelError> {
        let prefix = format!("cache-v{MAP_LAYOUT_VERSION}-");
        let asleep = time_asleep();
        let inherited = names().iter().find_map(|name| {
            let (_, cache) = name.strip_prefix("hooks-")?.split_once("-on-")?;
            let capacity = MapInfo::from_pin(path(cache).join("binauth_cache"))
                .ok()?
                .max_entries();
            let slept = match cache.strip_prefix(&prefix)?.split_once('-') {
                Some((_id, slept)) => slept.parse().ok()?,
                None => 0,
            };
            (capacity >= cache_capacity && !has_slept(slept, asleep))
                .then(|| (cache.into(), capacity, slept))
        });
        let (cache, cache_capacity, slept) = inherited.unwrap_or((
            format!("{prefix}{id:016x}-{asleep}"),
            cache_capacity,
            asleep,
        ));
        for directory in [channels(), path(&cache)] {
            fs::create_dir_all(directory).map_err(KernelError::Pins)?;
        }
        Ok(Self {
            id,
            cache,
            cache_capacity,
            slept,
        })
    }

    pub(crate) fn cache(&self) -> PathBuf {
        path(&self.cache)
    }

    /// Pins a proven set of hooks, and then releases every other.
    pub(crate) fn publish(&self, links: Vec<(&str, FdLink)>) -> io::Result<Vec<FdLink>> {
        let staging = path(&format!("staging-{:016x}", self.id));
        let hooks = path(&format!("hooks-{:016x}-on-{}", self.id, self.cache));
        fs::create_dir(&staging)?;
        let pinned = links.into_iter().enumerate().map(|(order, (name, link))| {
            link.pin(staging.join(format!("{order:02}-{name}")))
                .map(FdLink::from)
                .map_err(io::Error::other)
        });
        let links = pinned
            .collect::<io::Result<_>>()
            .and_then(|links| fs::rename(&staging, &hooks).map(|()| links))
            .inspect_err(|_| drop(files::remove(&staging)))?;
        let marks = names()
            .into_iter()
            .filter(|name| name.starts_with(MARK_PREFIX));
        let kept = marks
            .map(|name| path(&name))
            .chain([hooks, self.cache(), channels(), watch()]);
        remove_all_but(&kept.into_iter().collect::<Vec<_>>())?;
        Ok(links)
    }

    /// Keeps any later set of hooks from inheriting this cache.
    pub(crate) fn disown_cache(&self) -> io::Result<()> {
        files::remove(&self.cache())
    }
}

pub(crate) fn remove_all_but(kept: &[PathBuf]) -> io::Result<()> {
    for name in names().iter().filter(|name| !kept.contains(&path(name))) {
        // Renamed first, so that a crash cannot leave half a set that looks complete.
        let leaving = path(&format!("leaving-{}", name.trim_start_matches("leaving-")));
        fs::rename(path(name), &leaving)?;
        let mut pins: Vec<_> = fs::read_dir(&leaving)?
            .flatten()
            .map(|entry| entry.path())
            .collect();
        // In the reverse order of attaching, so that no hook uses the cache after those that
        // invalidate it have gone.
        pins.sort();
        pins.iter().rev().try_for_each(fs::remove_file)?;
        fs::remove_dir(leaving)?;
    }
    Ok(())
}

pub(crate) const MARK_PREFIX: &str = "sealed-";
