//! A container's overlay, as its mount table shows it.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use binauth_policy::{Device, Mounts};

use super::Store;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overlay {
    /// Runtimes give these relative to their store if there are many.
    pub(super) upper: PathBuf,
    pub(super) lowers: Vec<PathBuf>,
}

impl Overlay {
    /// `table` is a process's `mountinfo`.
    pub fn find(table: &[u8], device: Device) -> Option<Self> {
        let device = device.to_string();
        let options = table.split(|&byte| byte == b'\n').find_map(|line| {
            let mut fields = line.split(|&byte| byte == b' ');
            (fields.nth(2)? == device.as_bytes()).then(|| fields.next_back())?
        })?;
        let mut overlay = Self::default();
        for option in options.split(|&byte| byte == b',') {
            let mut parts = option.splitn(2, |&byte| byte == b'=');
            let (key, value) = (parts.next()?, parts.next().unwrap_or_default());
            let paths = value
                .split(|&byte| byte == b':')
                .filter(|it| !it.is_empty());
            match key {
                b"upperdir" => overlay.upper = Mounts::unescape(value),
                b"lowerdir" | b"lowerdir+" => overlay.lowers.extend(paths.map(Mounts::unescape)),
                _ => {}
            }
        }
        Some(overlay)
    }

    /// The stores that it may be from: the one that its paths name, or else these.
    pub(super) fn stores(&self, known: impl FnOnce() -> Vec<Store>) -> Vec<Store> {
        let paths = [&self.upper].into_iter().chain(self.lowers.first());
        match paths
            .filter(|path| path.is_absolute())
            .find_map(|path| Store::of_layer(path))
        {
            Some(store) => vec![store],
            None => known(),
        }
    }

    /// The name of the writable layer in its store.
    pub(super) fn upper_name(&self) -> Option<&OsStr> {
        self.upper.parent().and_then(Path::file_name)
    }

    /// The directories of its image's files.
    pub fn layers(&self, store: Option<&Store>) -> Vec<PathBuf> {
        let base = store.map(Store::layer_directory).unwrap_or_default();
        // Docker gives each container a layer of its own, with empty files to mount over.
        let own = usize::from(matches!(store, Some(Store::Docker(_))));
        let layers = self.lowers.iter().skip(own).map(|lower| base.join(lower));
        layers.filter(|layer| layer.is_absolute()).collect()
    }

    /// The same for all overlays of these layers.
    pub fn fingerprint(&self) -> Vec<u8> {
        let paths = self.lowers.iter().map(|path| path.as_os_str().as_bytes());
        Vec::from_iter(paths).join(&0)
    }
}
