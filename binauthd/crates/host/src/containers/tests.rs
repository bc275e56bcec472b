use std::fs;

use serde_json::json;

use super::*;
use crate::boltdb;

const TASKS: &str = "run/containerd/io.containerd.runtime.v2.task";

fn id() -> String {
    "ab".repeat(32)
}

fn host(files: &[(&str, Vec<u8>)]) -> (tempfile::TempDir, Containers) {
    let root = tempfile::tempdir().unwrap();
    for (path, content) in files {
        let path = root.path().join(path.replace("ID", &id()));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let containers = Containers {
        root: root.path().into(),
        fresh_for: Duration::ZERO,
        ..Containers::default()
    };
    (root, containers)
}

/// The ID, name, image and pod, with `-` for what is unknown.
fn label(containers: &mut Containers, cgroup: &str) -> Option<String> {
    let found = containers.identify(&cgroup.replace("ID", &id()))?;
    let parts = [Some(found.id), found.name, found.image, found.pod];
    let parts = parts.map(|part| part.unwrap_or("-".into()));
    Some(parts.join(" ").replace(&id(), "ID"))
}

#[test]
fn names_podman_containers_but_not_to_users() {
    let metadata = json!({"image-name": "localhost/app:1"}).to_string();
    let list = json!([{"id": "other"}, {"id": id(), "names": ["web"], "metadata": metadata}]);
    let path = "var/lib/containers/storage/overlay-containers/volatile-containers.json";
    let (root, mut containers) = host(&[(path, list.to_string().into())]);
    let nested = format!(
        "/machine.slice/libpod-ID.scope/docker-{}.scope",
        "0".repeat(64)
    );
    for cgroup in [
        "/machine.slice/libpod-ID.scope/container",
        "/libpod_parent/libpod-ID",
        &nested,
    ] {
        assert_eq!(
            label(&mut containers, cgroup).unwrap(),
            "ID web localhost/app:1 -"
        );
    }
    let rootless = "/user.slice/user-1000.slice/user@1000.service/user.slice/libpod-ID.scope";
    assert_eq!(label(&mut containers, rootless).unwrap(), "ID - - -");
    drop(root);
    assert_eq!(
        label(&mut containers, &nested).unwrap(),
        "ID web localhost/app:1 -"
    );
}

#[test]
fn names_docker_containers() {
    let state = json!({"Name": "/web", "Config": {"Image": "app:1", "Labels": null}});
    let path = "var/lib/docker/containers/ID/config.v2.json";
    let (_root, mut containers) = host(&[(path, state.to_string().into())]);
    for cgroup in ["/docker/ID", "/system.slice/docker-ID.scope"] {
        assert_eq!(label(&mut containers, cgroup).unwrap(), "ID web app:1 -");
    }
}

#[test]
fn names_pods_under_either_cgroup_driver() {
    let bundle = json!({"annotations": {
        "io.kubernetes.cri.container-name": "web",
        "io.kubernetes.cri.image-name": "app:1",
        "io.kubernetes.cri.sandbox-namespace": "shop",
        "io.kubernetes.cri.sandbox-name": "web-0",
    }});
    let path = format!("{TASKS}/k8s.io/ID/config.json");
    let (_root, mut containers) = host(&[(&path, bundle.to_string().into())]);
    for cgroup in [
        "/kubepods/burstable/pod1-2/ID",
        "/kubepods.slice/kubepods-pod1_2.slice/cri-containerd-ID.scope",
        "/system.slice/containerd.service/kubepods-pod1_2.slice:cri-containerd:ID",
    ] {
        assert_eq!(
            label(&mut containers, cgroup).unwrap(),
            "ID web app:1 shop/web-0"
        );
    }
}

#[test]
fn names_plain_containerd_and_nerdctl_containers() {
    let database =
        boltdb::tests::database(&["v1", "default", "containers", "job", "image"], "app:1");
    let bundle = json!({"annotations": {"nerdctl/name": "web"}}).to_string();
    let (_root, mut containers) = host(&[
        (
            "var/lib/containerd/io.containerd.metadata.v1.bolt/meta.db",
            database,
        ),
        (&format!("{TASKS}/default/ID/config.json"), bundle.into()),
        // What "/default/.." would lead to.
        (&format!("{TASKS}/config.json"), "{}".into()),
    ]);
    assert_eq!(
        label(&mut containers, "/default/job").unwrap(),
        "job - app:1 -"
    );
    for cgroup in ["/default/ID", "/system.slice/nerdctl-ID.scope"] {
        assert_eq!(label(&mut containers, cgroup).unwrap(), "ID web - -");
    }
    let conmon = "/machine.slice/libpod-conmon-ID.scope";
    let odd = format!("/a.slice/{}a", "é".repeat(40));
    for cgroup in [
        "/",
        "/default/other",
        "/default/..",
        "/system.slice/a.service",
        conmon,
        &odd,
    ] {
        assert_eq!(label(&mut containers, cgroup), None, "{cgroup}");
    }
}

#[test]
fn remembers_a_bounded_number() {
    let (_root, mut containers) = host(&[]);
    for number in 0..2 * Containers::CAPACITY {
        assert!(
            containers
                .identify(&format!("/docker/{number:064}"))
                .is_some()
        );
    }
    assert!(containers.known.len() <= Containers::CAPACITY);
}
