//! Turns a list's paths into those of the hosts that a bundle is for.

use std::{
    mem,
    path::{Component, Path, PathBuf},
};

use binauth_host::path_resolver::PathResolver;

use super::{Format, IS_LINK, List, NOT_A_FILE, Omitted};

/// A path below `root`, which must have no link in it, names a staged file and loses that prefix.
/// Any other absolute path is the hosts' already.
pub fn for_other_hosts(list: &mut List, root: Option<&Path>) {
    let mut stage = Stage {
        root,
        follows_links: list.format == Format::Sha256sum,
        resolver: PathResolver::default(),
    };
    for mut record in mem::take(&mut list.records) {
        if record.path.is_empty() {
            list.records.push(record);
            continue;
        }
        let listed = record.path.clone();
        let placed = stage.place(listed.as_path(), list.relative.contains(&listed));
        let valid = placed.and_then(|path| {
            record.path = path.into();
            record.validate().map_err(|_| NOT_A_FILE)
        });
        match valid {
            Ok(()) => list.records.push(record),
            Err(reason) => list.omitted.push(Omitted::new(listed, reason)),
        }
    }
}

struct Stage<'a> {
    root: Option<&'a Path>,
    /// Whether the list's tool hashed what a link leads to.
    follows_links: bool,
    resolver: PathResolver,
}

impl Stage<'_> {
    fn place(&mut self, listed: &Path, is_relative: bool) -> Result<PathBuf, &'static str> {
        const OUTSIDE: &str = "it names a file of this machine that is not below --root";
        let located = self.resolver.locate(listed);
        let climbs = listed.components().any(|part| part == Component::ParentDir);
        let is_staged = self
            .root
            .is_some_and(|root| located.starts_with(root) || listed.starts_with(root));
        if !is_staged && !is_relative {
            // Only the host knows where `..` leads, and its records cannot hold one.
            return if climbs {
                Err(NOT_A_FILE)
            } else {
                Ok(listed.components().collect())
            };
        }
        let real = if !located.is_symlink() {
            located
        } else if self.follows_links {
            located.canonicalize().map_err(|_| IS_LINK)?
        } else {
            return Err(IS_LINK);
        };
        let rest = real.strip_prefix(self.root.unwrap_or("/".as_ref()));
        Ok(Path::new("/").join(rest.map_err(|_| OUTSIDE)?))
    }
}
