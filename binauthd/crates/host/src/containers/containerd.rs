//! Finds a container's image in containerd's store. A tag may have moved since the container was
//! made, so the image is the one that has the container's layers.

use std::{fs::File, path::Path};

use binauth_policy::Digest;
use serde_json::Value;

use super::store::{CONTAINERD_BLOBS as BLOBS, entries, json};
use crate::{boltdb, inspect::open_regular};

const DATABASE: &str = "io.containerd.metadata.v1.bolt/meta.db";
/// Indexes may nest.
const MAX_DEPTH: usize = 4;
/// An image's configuration is far smaller, and nearly every layer larger.
const MAX_CONFIGURATION: u64 = 1 << 20;

pub(super) struct Namespace<'a> {
    root: &'a Path,
    database: File,
    name: &'a str,
}

pub(super) fn digest(text: &Value) -> Option<Digest> {
    text.as_str()?.strip_prefix("sha256:")?.parse().ok()
}

impl<'a> Namespace<'a> {
    pub(super) fn open(root: &'a Path, name: &'a str) -> Option<Self> {
        let database = open_regular(&root.join(DATABASE)).ok()?;
        Some(Self {
            root,
            database,
            name,
        })
    }

    fn get(&self, keys: &[&str]) -> Option<String> {
        let keys = [&["v1", self.name], keys].concat();
        let value = String::from_utf8(boltdb::get(&self.database, &keys)?).ok();
        value.filter(|value| !value.is_empty())
    }

    pub(super) fn image_name(&self, container: &str) -> Option<String> {
        self.get(&["containers", container, "image"])
    }

    pub(super) fn label(&self, container: &str, name: &str) -> Option<String> {
        self.get(&["containers", container, "labels", name])
    }

    /// The digest of the manifest or index that this name has now.
    pub(super) fn target(&self, image: &str) -> Option<Digest> {
        digest(&self.get(&["images", image, "target", "digest"])?.into())
    }

    /// The chain ID of the container's layers. Docker puts a layer of its own above them.
    pub(super) fn chain_id(&self, container: &str) -> Option<Digest> {
        let own = self.get(&["containers", container, "snapshotKey"]);
        let parent = |key: &String| self.get(&["snapshots", "overlayfs", key, "parent"]);
        let first = parent(&own.unwrap_or_else(|| container.into()));
        let mut above = std::iter::successors(first, parent).take(MAX_DEPTH);
        // A copy with other owners has a suffix.
        above.find_map(|key| key.strip_prefix("sha256:")?.get(..64)?.parse().ok())
    }

    /// The ID of the image with these layers: the one below `target` or, failing that, any.
    pub(super) fn image_id(&self, chain_id: Digest, target: Option<Digest>) -> Option<Digest> {
        let search = || {
            let is_small =
                |path: &_| Path::metadata(path).is_ok_and(|it| it.len() <= MAX_CONFIGURATION);
            let blobs = entries(&self.root.join(BLOBS)).filter(|path| is_small(path));
            let mut digests = blobs.filter_map(|path| path.file_name()?.to_str()?.parse().ok());
            digests.find_map(|blob| self.below(blob, chain_id, 0))
        };
        target
            .and_then(|target| self.below(target, chain_id, MAX_DEPTH))
            .or_else(search)
    }

    fn below(&self, blob: Digest, chain_id: Digest, depth: usize) -> Option<Digest> {
        let document: Value = json(&self.root.join(format!("{BLOBS}/{blob}")))?;
        if let Some(layers) = document["rootfs"]["diff_ids"].as_array() {
            let stack =
                |lower, upper| Digest::of(format!("sha256:{lower} sha256:{upper}").as_bytes());
            return (layers.iter().filter_map(digest).reduce(stack) == Some(chain_id))
                .then_some(blob);
        }
        let manifests = document["manifests"].as_array().into_iter().flatten();
        let mut children = manifests
            .chain([&document["config"]])
            .filter_map(|it| digest(&it["digest"]));
        let depth = depth.checked_sub(1)?;
        children.find_map(|child| self.below(child, chain_id, depth))
    }
}
