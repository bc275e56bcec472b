//! Layers, and the tree that overlayfs makes of them.

use std::{
    cell::Cell,
    collections::BTreeMap,
    ffi::OsStr,
    io::Read,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, bail, ensure};
use binauth_host::classify::Head;
use binauth_policy::{Digest, Origin, Privileges, RawPath, Record, text::Escaped};
use tar::EntryType;

use super::members::{self, Member};
use crate::archive::stream::Hashed;

/// The memory that one source has taken for its documents and lists of files.
#[derive(Default)]
pub(super) struct Budget(Cell<usize>);

impl Budget {
    const MAX: usize = 1 << 30;
    /// The memory that an entry takes besides its own bytes.
    const PER_ITEM: usize = 192;

    pub(super) fn spend(&self, bytes: usize) -> anyhow::Result<()> {
        self.0.set(self.0.get() + bytes + Self::PER_ITEM);
        ensure!(
            self.0.get() <= Self::MAX,
            "listing its files takes more than 1 GiB of memory"
        );
        Ok(())
    }
}

#[derive(Clone)]
enum Node {
    Directory,
    File(Content),
    Symlink(PathBuf),
    /// To a file of a lower layer.
    HardLink(PathBuf),
    Special,
}

#[derive(Clone, Copy)]
struct Content {
    sha256: Digest,
    size: u64,
    privileges: Privileges,
    /// Code by its content alone. A hard link may later give other content the name of code.
    is_code: bool,
}

/// By absolute path, in an order that puts a directory's descendants right after it.
#[derive(Default)]
pub(super) struct Tree(BTreeMap<PathBuf, Node>);

impl Tree {
    fn empty(&mut self, directory: &Path) {
        let inside = self
            .0
            .range(directory.to_owned()..)
            .map(|(path, _)| path)
            .take_while(|path| path.starts_with(directory))
            .filter(|path| *path != directory);
        for path in inside.cloned().collect::<Vec<_>>() {
            self.0.remove(&path);
        }
    }

    /// Directories merge; anything else replaces what was there.
    fn put(&mut self, path: &Path, node: Node, budget: &Budget) -> anyhow::Result<()> {
        let target = match &node {
            Node::Symlink(target) | Node::HardLink(target) => target.as_os_str().len(),
            _ => 0,
        };
        budget.spend(path.as_os_str().len() + target)?;
        let merges = matches!(node, Node::Directory);
        if matches!(self.0.insert(path.into(), node), Some(Node::Directory)) && !merges {
            self.empty(path);
        }
        Ok(())
    }

    /// `path` with the links among its directories followed, never out of the tree.
    fn locate(&self, path: &Path, links_left: &mut u8) -> anyhow::Result<PathBuf> {
        let mut located = PathBuf::from("/");
        for component in path.components() {
            while let Some(Node::Symlink(target)) = self.0.get(&located) {
                *links_left = links_left
                    .checked_sub(1)
                    .context("its symbolic links loop")?;
                located.pop();
                located = self.locate(&located.join(target), links_left)?;
            }
            match component {
                Component::ParentDir => drop(located.pop()),
                Component::Normal(name) => located.push(name),
                _ => {}
            }
            ensure!(
                located.as_os_str().len() <= RawPath::MAX_LEN,
                "a member's name is too long for a path"
            );
        }
        Ok(located)
    }

    fn locate_name(&self, name: &[u8]) -> anyhow::Result<PathBuf> {
        ensure!(!name.contains(&0), "a member's name holds a NUL byte");
        let path = Path::new(OsStr::from_bytes(name));
        let climbs = path.components().any(|part| part == Component::ParentDir);
        ensure!(!climbs, "the member \"{}\" leaves the root", Escaped(name));
        self.locate(path, &mut 40)
    }

    pub(super) fn records(&self, origin: &Arc<Origin>) -> Vec<Record> {
        let code = self.0.iter().filter_map(|(path, node)| match node {
            Node::File(file) if file.is_code || Head(Vec::new()).kind(path, 0).is_some() => {
                let (path, size) = (path.as_path().into(), Some(file.size));
                let mut record = Record::new(path, file.sha256, size, origin.clone());
                record.privileges = Some(file.privileges);
                Some(record)
            }
            _ => None,
        });
        code.collect()
    }
}

/// Runtimes unpack each layer into a directory of its own. So a member's name follows the links of
/// its own layer only, and a whiteout hides only what is beneath.
pub(super) struct Layer {
    /// The digest of the uncompressed tar.
    pub(super) diff_id: Digest,
    tree: Tree,
    whiteouts: Vec<Whiteout>,
}

enum Whiteout {
    Removed(PathBuf),
    Opaque(PathBuf),
}

impl Layer {
    pub(super) fn read(tar: impl Read, budget: &Budget) -> anyhow::Result<Self> {
        let (mut tar, mut tree, mut whiteouts) = (Hashed::new(tar), Tree::default(), Vec::new());
        members::for_each(&mut tar, |member, content| {
            let path = tree.locate_name(&member.name)?;
            let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else {
                return budget.spend(0);
            };
            for implied in directory.ancestors() {
                match tree.0.get(implied) {
                    None => tree.put(implied, Node::Directory, budget)?,
                    Some(Node::Directory) => break,
                    Some(_) => bail!("{} is not a directory", RawPath::from(implied)),
                }
            }
            whiteouts.push(match name.as_bytes().strip_prefix(b".wh.") {
                None => return tree.put(&path, node(&member, content, &tree)?, budget),
                Some(b".wh..opq") => Whiteout::Opaque(directory.into()),
                Some(b"" | b"." | b"..") => bail!("a whiteout names nothing"),
                Some(name) => Whiteout::Removed(directory.join(OsStr::from_bytes(name))),
            });
            budget.spend(path.as_os_str().len())
        })?;
        Ok(Self {
            diff_id: tar.finish()?.0,
            tree,
            whiteouts,
        })
    }

    pub(super) fn apply_to(&self, lower: &mut Tree, budget: &Budget) -> anyhow::Result<()> {
        // Hard links are resolved before whiteouts apply, since a link keeps the content that it
        // was made from.
        let mut linked = BTreeMap::new();
        for (path, node) in &self.tree.0 {
            if let Node::HardLink(original) = node {
                let found = lower.0.get(&lower.locate(original, &mut 40)?);
                let found = found.filter(|node| !matches!(node, Node::Directory));
                let missing = || format!("the hard link {} has no target", RawPath::from(&**path));
                linked.insert(path, found.with_context(missing)?.clone());
            }
        }
        for whiteout in &self.whiteouts {
            let (Whiteout::Removed(path) | Whiteout::Opaque(path)) = whiteout;
            budget.spend(0)?;
            lower.empty(path);
            if matches!(whiteout, Whiteout::Removed(_)) {
                lower.0.remove(path);
            }
        }
        self.tree.0.iter().try_for_each(|(path, node)| {
            lower.put(path, linked.get(path).unwrap_or(node).clone(), budget)
        })
    }
}

fn node(member: &Member, content: &mut dyn Read, tree: &Tree) -> anyhow::Result<Node> {
    Ok(match member.kind {
        EntryType::Directory => Node::Directory,
        // How the oldest tar format writes a directory.
        EntryType::Regular if member.name.ends_with(b"/") => Node::Directory,
        EntryType::Regular => {
            let mut content = Hashed::new(content);
            let head = Head::read(&mut content)?;
            let (sha256, size) = content.finish()?;
            Node::File(Content {
                sha256,
                size,
                privileges: member.privileges,
                is_code: head.kind(Path::new(""), member.mode).is_some(),
            })
        }
        EntryType::Symlink => Node::Symlink(OsStr::from_bytes(&member.target).into()),
        EntryType::Link => {
            let original = tree.locate_name(&member.target)?;
            let here = tree.0.get(&original);
            let here = here.filter(|node| !matches!(node, Node::Directory));
            here.cloned().unwrap_or(Node::HardLink(original))
        }
        _ => Node::Special,
    })
}
