//! Where each runtime keeps what it knows of a container.

use std::{collections::HashMap, path::Path};

use serde::Deserialize;
use serde_json::Value;

use super::{
    Container, Store,
    cgroup::{Claim, Runtime},
    containerd::Namespace,
    store::{entries, json},
};

const MAX_TEXT: usize = 512;
const MAX_NAMESPACES: usize = 64;
const PODMAN_LISTS: [&str; 2] = [
    "overlay-containers/containers.json",
    "overlay-containers/volatile-containers.json",
];
/// Has the containers too, with podman's `transient_store`.
const PODMAN_RUN: &str = "/run/containers/storage";
const CONTAINERD_TASKS: [&str; 2] = [
    "run/containerd/io.containerd.runtime.v2.task",
    "run/k3s/containerd/io.containerd.runtime.v2.task",
];

pub(super) fn describe(root: &Path, claim: &Claim) -> Option<Container> {
    let id = &claim.id;
    let [name, image, pod] = match claim.runtime {
        Runtime::Podman => podman(root, id),
        Runtime::Docker => docker(root, id),
        Runtime::Containerd { .. } => namespaces(root, claim)
            .iter()
            .find_map(|namespace| containerd(root, namespace, id)),
        Runtime::Rootless => None,
    }?
    .map(|text| text.filter(|text| (1..=MAX_TEXT).contains(&text.len())));
    Some(Container {
        id: id.clone(),
        name,
        image,
        pod,
    })
}

/// The name, the image and the pod.
type Labels = [Option<String>; 3];

fn text(value: &Value) -> Option<String> {
    value.as_str().map(String::from)
}

fn pod(namespace: &Value, name: &Value) -> Option<String> {
    Some(format!("{}/{}", namespace.as_str()?, name.as_str()?))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PodmanContainer {
    id: String,
    pub(super) image: String,
    pub(super) layer: String,
    /// JSON in a string.
    metadata: String,
    names: Vec<String>,
}

pub(super) fn podman_containers(store: &Path) -> impl Iterator<Item = PodmanContainer> {
    let lists = [store, PODMAN_RUN.as_ref()]
        .into_iter()
        .flat_map(|it| PODMAN_LISTS.map(|list| it.join(list)));
    lists.filter_map(|list| json::<Vec<_>>(&list)).flatten()
}

fn podman(root: &Path, id: &str) -> Option<Labels> {
    let stores = Store::known_below(root);
    let (store, stored) = stores.iter().find_map(|store| match store {
        Store::Podman(store) => Some((
            store,
            podman_containers(store).find(|stored| stored.id == id)?,
        )),
        _ => None,
    })?;
    let bundle = store.join(format!("overlay-containers/{id}/userdata/config.json"));
    let bundle: Value = json(&bundle).unwrap_or_default();
    // CRI-O's.
    let note = |key| &bundle["annotations"][format!("io.kubernetes.pod.{key}")];
    let metadata: Value = serde_json::from_str(&stored.metadata).unwrap_or_default();
    let name = stored.names.into_iter().next();
    Some([
        name,
        text(&metadata["image-name"]),
        pod(note("namespace"), note("name")),
    ])
}

pub(super) fn docker_state(store: &Path, id: &str) -> Option<Value> {
    json(&store.join(format!("containers/{id}/config.v2.json")))
}

pub(super) fn any_docker_state(root: &Path, id: &str) -> Option<Value> {
    Store::known_below(root)
        .iter()
        .find_map(|store| match store {
            Store::Docker(store) => docker_state(store, id),
            // Docker's own containerd is two levels below its directory.
            Store::Containerd(store) => docker_state(store.ancestors().nth(2)?, id),
            Store::Podman(_) => None,
        })
}

fn docker(root: &Path, id: &str) -> Option<Labels> {
    let state = any_docker_state(root, id)?;
    let label = |key| &state["Config"]["Labels"][format!("io.kubernetes.pod.{key}")];
    Some([
        text(&state["Name"]).map(|name| name.trim_start_matches('/').into()),
        text(&state["Config"]["Image"]),
        pod(label("namespace"), label("name")),
    ])
}

/// Those of containerd's namespaces in which this container may be.
pub(super) fn namespaces(root: &Path, claim: &Claim) -> Vec<String> {
    match &claim.runtime {
        Runtime::Containerd {
            namespace: Some(namespace),
        } => vec![namespace.clone()],
        Runtime::Docker => vec!["moby".into()],
        _ => {
            let directories = CONTAINERD_TASKS
                .iter()
                .flat_map(|tasks| entries(&root.join(tasks)));
            let names = directories.filter_map(|path| Some(path.file_name()?.to_str()?.into()));
            names
                .take(MAX_NAMESPACES)
                .chain(["k8s.io", "moby", "default"].map(String::from))
                .collect()
        }
    }
}

fn containerd(root: &Path, namespace: &str, id: &str) -> Option<Labels> {
    #[derive(Deserialize)]
    struct Bundle {
        #[serde(default)]
        annotations: HashMap<String, Value>,
    }
    let bundle = CONTAINERD_TASKS.iter().find_map(|tasks| {
        json::<Bundle>(&root.join(format!("{tasks}/{namespace}/{id}/config.json")))
    });
    let note = |key: &str| {
        let value = bundle.as_ref().and_then(|it| it.annotations.get(key));
        value.unwrap_or(&Value::Null)
    };
    let cri = |key| note(&format!("io.kubernetes.cri.{key}"));
    let name = text(cri("container-name")).or_else(|| text(note("nerdctl/name")));
    let (image, pod) = (
        text(cri("image-name")),
        pod(cri("sandbox-namespace"), cri("sandbox-name")),
    );
    if image.is_some() {
        return Some([name, image, pod]);
    }
    // The tasks' directory may be anywhere, and the store is known.
    let stored = Store::known_below(root)
        .iter()
        .find_map(|store| match store {
            Store::Containerd(store) => in_database(&Namespace::open(store, namespace)?, id),
            _ => None,
        });
    let [stored_name, image, stored_pod] = stored.or(bundle.is_some().then(Labels::default))?;
    Some([name.or(stored_name), image, pod.or(stored_pod)])
}

fn in_database(namespace: &Namespace<'_>, id: &str) -> Option<Labels> {
    let label = |name| Value::from(namespace.label(id, &format!("io.kubernetes.{name}")));
    Some([
        text(&label("container.name")),
        Some(namespace.image_name(id)?),
        pod(&label("pod.namespace"), &label("pod.name")),
    ])
}
