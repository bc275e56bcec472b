//! Resolves the paths that a package lists to where its files are on this host.

use std::{
    collections::HashMap,
    ffi::OsString,
    fs,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use binauth_policy::{Digest, Origin, Record};

/// Resolves links among directories, such as `/bin` on a merged `/usr`, also for paths that do not
/// exist yet.
#[derive(Default)]
pub struct PathResolver {
    directories: HashMap<OsString, PathBuf>,
    /// Links that packages are about to create.
    planned_links: HashMap<PathBuf, PathBuf>,
}

impl PathResolver {
    /// The kernel's limit on links in one lookup.
    const MAX_LINKS: u8 = 40;

    /// Notes a link that a package will create, unless something is there: that stays.
    pub fn plan_link(&mut self, path: &Path, target: &Path) {
        let path = self.locate(path);
        if path.symlink_metadata().is_err() {
            self.planned_links.insert(path, target.to_owned());
        }
    }

    /// Forgets what was resolved before the last links were planned.
    pub fn refresh(&mut self) {
        self.directories.clear();
    }

    /// `path` with its directory resolved. The last name stays: a package replaces a link there.
    pub fn locate(&mut self, path: &Path) -> PathBuf {
        let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else {
            return path.to_owned();
        };
        if let Some(resolved) = self.directories.get(directory.as_os_str()) {
            return resolved.join(name);
        }
        let resolved = self.resolve(directory, &mut { Self::MAX_LINKS });
        let located = resolved.join(name);
        self.directories.insert(directory.into(), resolved);
        located
    }

    fn resolve(&self, path: &Path, links_left: &mut u8) -> PathBuf {
        let mut resolved = PathBuf::from("/");
        for component in path.components() {
            match component {
                Component::ParentDir => drop(resolved.pop()),
                Component::Normal(name) => {
                    let next = resolved.join(name);
                    let target = fs::read_link(&next).ok();
                    resolved = match target.as_ref().or_else(|| self.planned_links.get(&next)) {
                        Some(target) if *links_left > 0 => {
                            *links_left -= 1;
                            self.resolve(&resolved.join(target), links_left)
                        }
                        _ => next,
                    };
                }
                _ => {}
            }
        }
        resolved
    }
}

/// mkinitramfs runs copies of these in a temporary directory, to learn their order.
const RUN_AS_COPIES: [&str; 2] = [
    "/usr/share/initramfs-tools/scripts",
    "/etc/initramfs-tools/scripts",
];

/// The record of a package's file.
pub fn packaged(path: &Path, (sha256, size): (Digest, u64), origin: &Arc<Origin>) -> Record {
    Record {
        any_location: is_run_as_copy(path),
        ..Record::new(path.into(), sha256, Some(size), origin.clone())
    }
}

pub fn is_run_as_copy(path: &Path) -> bool {
    RUN_AS_COPIES
        .iter()
        .any(|directory| path.starts_with(directory))
}
