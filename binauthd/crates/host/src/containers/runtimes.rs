//! Where each runtime keeps what it knows of a container.

use std::{
    collections::HashMap,
    fs,
    io::{BufReader, Read},
    path::Path,
};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    Container,
    cgroup::{Claim, Runtime},
};
use crate::{boltdb, inspect::open_regular};

const MAX_FILE: u64 = 8 << 20;
const MAX_TEXT: usize = 512;
const MAX_NAMESPACES: usize = 64;
const PODMAN_LISTS: [&str; 3] = [
    "var/lib/containers/storage/overlay-containers/containers.json",
    "var/lib/containers/storage/overlay-containers/volatile-containers.json",
    "run/containers/storage/overlay-containers/volatile-containers.json",
];
const CONTAINERD_TASKS: [&str; 2] = [
    "run/containerd/io.containerd.runtime.v2.task",
    "run/k3s/containerd/io.containerd.runtime.v2.task",
];
const CONTAINERD_DATABASE: &str = "var/lib/containerd/io.containerd.metadata.v1.bolt/meta.db";

pub(super) fn describe(root: &Path, Claim { runtime, id }: &Claim) -> Option<Container> {
    let [name, image, pod] = match runtime {
        Runtime::Podman => podman(root, id),
        Runtime::Docker => docker(root, id),
        Runtime::Containerd {
            namespace: Some(namespace),
        } => containerd(root, namespace, id),
        Runtime::Containerd { namespace: None } => CONTAINERD_TASKS
            .iter()
            .flat_map(|tasks| fs::read_dir(root.join(tasks)).into_iter().flatten())
            .take(MAX_NAMESPACES)
            .find_map(|entry| containerd(root, entry.ok()?.file_name().to_str()?, id)),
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

fn json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_reader(BufReader::new(open_regular(path).ok()?.take(MAX_FILE))).ok()
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(String::from)
}

fn pod(namespace: &Value, name: &Value) -> Option<String> {
    Some(format!("{}/{}", namespace.as_str()?, name.as_str()?))
}

fn podman(root: &Path, id: &str) -> Option<Labels> {
    #[derive(Deserialize)]
    struct Stored {
        id: String,
        /// JSON in a string.
        #[serde(default)]
        metadata: String,
        #[serde(default)]
        names: Vec<String>,
    }
    let stored = PODMAN_LISTS
        .iter()
        .filter_map(|list| json::<Vec<Stored>>(&root.join(list)))
        .flatten()
        .find(|stored| stored.id == id)?;
    let metadata: Value = serde_json::from_str(&stored.metadata).unwrap_or_default();
    let name = stored.names.into_iter().next();
    Some([name, text(&metadata["image-name"]), None])
}

fn docker(root: &Path, id: &str) -> Option<Labels> {
    let state: Value = json(&root.join(format!("var/lib/docker/containers/{id}/config.v2.json")))?;
    let label = |key| &state["Config"]["Labels"][format!("io.kubernetes.pod.{key}")];
    Some([
        text(&state["Name"]).map(|name| name.trim_start_matches('/').into()),
        text(&state["Config"]["Image"]),
        pod(label("namespace"), label("name")),
    ])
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
    let image = text(cri("image-name")).or_else(|| {
        let database = open_regular(&root.join(CONTAINERD_DATABASE)).ok()?;
        let keys = ["v1", namespace, "containers", id, "image"];
        String::from_utf8(boltdb::get(&database, &keys)?).ok()
    });
    (bundle.is_some() || image.is_some()).then(|| {
        let name = text(cri("container-name")).or_else(|| text(note("nerdctl/name")));
        [
            name,
            image,
            pod(cri("sandbox-namespace"), cri("sandbox-name")),
        ]
    })
}
