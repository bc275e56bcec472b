//! The directories in which runtimes keep their images.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use binauth_policy::{Digest, paths};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{files, inspect::open_regular};

const MAX_FILE: u64 = 8 << 20;
const MAX_STORES: usize = 64;
pub(super) const CONTAINERD_BLOBS: &str = "io.containerd.content.v1.content/blobs/sha256";
const SNAPSHOTTER: &str = "io.containerd.snapshotter.v1.overlayfs";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Store {
    /// Of podman, buildah and CRI-O.
    Podman(PathBuf),
    Docker(PathBuf),
    Containerd(PathBuf),
}

/// A user's store is the user's word, so only small regular files are read.
pub(super) fn read(path: &Path) -> Option<Vec<u8>> {
    files::read_at_most(open_regular(path).ok()?, MAX_FILE).ok()
}

pub(super) fn json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&read(path)?).ok()
}

pub(super) fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

fn below(root: &Path, path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    root.join(path.strip_prefix("/").unwrap_or(path))
}

impl Store {
    /// Root's stores that exist: the usual ones, and those that containers have been started from.
    pub fn known() -> Vec<Self> {
        Self::known_below("/".as_ref())
    }

    /// The same, and those of rootless podman and Docker in their usual places.
    pub fn known_with_users() -> Vec<Self> {
        let of_user = |home: PathBuf| {
            let own = |path| home.join(".local/share").join(path);
            [
                Self::Podman(own("containers/storage")),
                Self::Docker(own("docker")),
            ]
        };
        let of_users = entries("/home".as_ref()).flat_map(of_user);
        Self::known().into_iter().chain(of_users).collect()
    }

    pub(super) fn known_below(root: &Path) -> Vec<Self> {
        let settings: Value = json(&below(root, "etc/docker/daemon.json")).unwrap_or_default();
        let docker = settings["data-root"].as_str().unwrap_or("var/lib/docker");
        let mut stores = Self::seen(root);
        stores.extend([
            Self::Podman(below(root, "var/lib/containers/storage")),
            Self::Docker(below(root, docker)),
            Self::Containerd(below(root, docker).join("containerd/daemon")),
            Self::Containerd(below(root, "var/lib/containerd")),
        ]);
        stores.into_iter().filter(|it| it.root().exists()).collect()
    }

    fn seen(root: &Path) -> BTreeSet<Self> {
        json(&below(root, paths::CONTAINER_STORES)).unwrap_or_default()
    }

    /// Adds it to the known ones.
    pub fn remember(&self) -> io::Result<()> {
        let mut seen = Self::seen("/".as_ref());
        seen.retain(|store| store.root().exists());
        if seen.len() >= MAX_STORES || !seen.insert(self.clone()) {
            return Ok(());
        }
        files::replace(paths::CONTAINER_STORES.as_ref(), |file| {
            Ok(serde_json::to_writer(file, &seen)?)
        })
    }

    pub(super) fn of_layer(layer: &Path) -> Option<Self> {
        let directory = layer.ancestors().nth(2)?;
        let above = directory.parent()?;
        match directory.file_name()?.to_str()? {
            "overlay" => Some(Self::Podman(above.into())),
            "overlay2" => Some(Self::Docker(above.into())),
            "snapshots" if above.ends_with(SNAPSHOTTER) => {
                Some(Self::Containerd(above.parent()?.into()))
            }
            _ => None,
        }
    }

    pub(super) fn root(&self) -> &Path {
        let (Self::Podman(root) | Self::Docker(root) | Self::Containerd(root)) = self;
        root
    }

    pub(super) fn layer_directory(&self) -> PathBuf {
        match self {
            Self::Podman(root) => root.join("overlay"),
            Self::Docker(root) => root.join("overlay2"),
            Self::Containerd(root) => root.join(SNAPSHOTTER).join("snapshots"),
        }
    }

    /// Whether the runtime still has the image with this ID.
    pub fn holds(&self, id: Digest) -> bool {
        let directory = match self {
            Self::Podman(_) => "overlay-images",
            Self::Docker(_) => "image/overlay2/imagedb/content/sha256",
            Self::Containerd(_) => CONTAINERD_BLOBS,
        };
        self.root().join(format!("{directory}/{id}")).exists()
    }
}
