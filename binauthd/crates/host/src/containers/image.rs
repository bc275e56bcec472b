//! Which image a container was made from, by its runtime's files.

use std::{collections::BTreeMap, path::Path};

use binauth_policy::{Digest, image::repository_of};
use serde_json::Value;

use super::{
    Overlay, Store,
    cgroup::Claim,
    containerd::{Namespace, digest},
    runtimes,
    store::json,
};

#[derive(Clone, Debug, PartialEq)]
pub struct LocalImage {
    pub id: Digest,
    pub store: Store,
    /// What the container's record calls it, where the store lists no names by ID.
    names: Vec<String>,
    /// containerd's.
    namespace: Option<String>,
}

impl LocalImage {
    /// `cgroup` is that of one of the container's processes.
    pub fn of(overlay: &Overlay, cgroup: &str) -> Option<Self> {
        Self::below("/".as_ref(), overlay, cgroup)
    }

    pub(super) fn below(root: &Path, overlay: &Overlay, cgroup: &str) -> Option<Self> {
        let claim = Claim::of(cgroup);
        let mut stores = overlay.stores(|| Store::known_below(root)).into_iter();
        stores.find_map(|store| {
            let (id, names, namespace) = match &store {
                Store::Podman(own) => {
                    let layer = overlay.upper_name()?;
                    let container =
                        runtimes::podman_containers(own).find(|it| *it.layer == *layer)?;
                    (container.image.parse().ok()?, Vec::new(), None)
                }
                Store::Docker(own) => {
                    let state = runtimes::docker_state(own, &claim.as_ref()?.id)?;
                    (digest(&state["Image"])?, Vec::new(), None)
                }
                Store::Containerd(own) => in_containerd(root, own, claim.as_ref()?)?,
            };
            Some(Self {
                id,
                store,
                names,
                namespace,
            })
        })
    }

    /// What `binauth image enroll` takes for it, if root's runtime has it.
    pub fn as_source(&self) -> String {
        let name = self
            .references()
            .into_iter()
            .min_by_key(|name| name.contains('@'));
        let name = name.unwrap_or_else(|| format!("{:.12}", self.id.to_string()));
        match (&self.store, self.namespace.as_deref()) {
            (Store::Podman(_), _) => format!("podman:{name}"),
            (_, None | Some("moby")) => format!("docker-daemon:{name}"),
            (_, Some(namespace)) => format!("containerd/{namespace}:{name}"),
        }
    }

    /// Its names, and `REPOSITORY@DIGEST` for each way in which it was pulled.
    pub fn references(&self) -> Vec<String> {
        [self.names.clone(), self.store.references(self.id)].concat()
    }
}

/// Gives the image's ID, its names and its namespace.
fn in_containerd(
    root: &Path,
    store: &Path,
    claim: &Claim,
) -> Option<(Digest, Vec<String>, Option<String>)> {
    runtimes::namespaces(root, claim).iter().find_map(|own| {
        let namespace = Namespace::open(store, own)?;
        let chain_id = namespace.chain_id(&claim.id)?;
        let (mut name, mut target) = (namespace.image_name(&claim.id), None);
        if let Some(name) = &name {
            target = namespace.target(name);
        }
        // Docker keeps these to itself.
        if target.is_none()
            && let Some(state) = runtimes::any_docker_state(root, &claim.id)
        {
            name = state["Config"]["Image"].as_str().map(String::from);
            target = digest(&state["Image"]);
        }
        let pulled = name
            .as_ref()
            .zip(target)
            .map(|(name, it)| format!("{}@sha256:{it}", repository_of(name)));
        let names = name
            .into_iter()
            .chain(pulled)
            .filter(|name| !name.starts_with("sha256"));
        Some((
            namespace.image_id(chain_id, target)?,
            names.collect(),
            Some(own.clone()),
        ))
    })
}

impl Store {
    /// As [`LocalImage::references`]. containerd's store gives none.
    pub fn references(&self, id: Digest) -> Vec<String> {
        match self {
            Self::Podman(root) => {
                let images: Vec<Value> =
                    json(&root.join("overlay-images/images.json")).unwrap_or_default();
                let own = images.iter().find(|image| image["id"] == *id.to_string());
                own.map(podman_references).unwrap_or_default()
            }
            Self::Docker(root) => {
                type Lists = BTreeMap<String, BTreeMap<String, BTreeMap<String, Value>>>;
                let lists: Lists =
                    json(&root.join("image/overlay2/repositories.json")).unwrap_or_default();
                let all = lists
                    .into_values()
                    .flat_map(BTreeMap::into_values)
                    .flatten();
                all.filter(|(_, it)| digest(it) == Some(id))
                    .map(|(name, _)| name)
                    .collect()
            }
            Self::Containerd(_) => Vec::new(),
        }
    }
}

fn podman_references(image: &Value) -> Vec<String> {
    let names = image["names"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    let documents = image["big-data-digests"].as_object().into_iter().flatten();
    let manifests = documents.filter_map(|(key, _)| key.strip_prefix("manifest-"));
    // podman gives what it has built or loaded this registry.
    let pulled = names
        .clone()
        .filter(|name| !name.starts_with("localhost/"))
        .flat_map(|name| {
            manifests
                .clone()
                .map(move |digest| format!("{}@{digest}", repository_of(name)))
        });
    names.map(String::from).chain(pulled).collect()
}
