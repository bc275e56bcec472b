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

fn overlay(options: &str) -> Overlay {
    let table = format!(
        "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n2 1 0:40 / / rw shared:1 - overlay overlay rw,{options}\n"
    );
    Overlay::find(table.as_bytes(), binauth_policy::Device::new(0, 40)).unwrap()
}

#[test]
fn an_overlays_layers_are_read_in_either_form() {
    let old = overlay(r"lowerdir=/a\040b/1:/c,upperdir=/u,workdir=/w");
    assert_eq!(
        old,
        overlay(r"lowerdir+=/a\040b/1,lowerdir+=/c,upperdir=/u")
    );
    assert_eq!(old.layers(None), ["/a b/1", "/c"].map(PathBuf::from));
    let store = Store::Docker("/d".into());
    assert_eq!(
        overlay("lowerdir=l/I:l/A").layers(Some(&store)),
        [PathBuf::from("/d/overlay2/l/A")]
    );
}

#[test]
fn a_containers_image_is_found_in_a_moved_store() {
    let image = binauth_policy::Digest::of(b"image");
    let pulled = format!("example.org/app@sha256:{}", id());
    let podman = json!([{"id": "other", "layer": "x"}, {"layer": "top", "image": image}]);
    let images = json!([{"id": image, "names": ["example.org/app:1"],
        "big-data-digests": {"manifest": "", format!("manifest-sha256:{}", id()): ""}}]);
    let full = format!("sha256:{image}");
    let names = json!({"Repositories": {"example.org/app": {"example.org/app:1": full, "example.org/app:2": "", &pulled: full}}});
    let (root, _) = host(&[
        (
            "p/overlay-containers/containers.json",
            podman.to_string().into(),
        ),
        ("p/overlay-images/images.json", images.to_string().into()),
        (
            "d/containers/ID/config.v2.json",
            json!({"Image": full}).to_string().into(),
        ),
        (
            "d/image/overlay2/repositories.json",
            names.to_string().into(),
        ),
        (
            "etc/docker/daemon.json",
            json!({"data-root": "/d"}).to_string().into(),
        ),
    ]);
    let find = |upper: &str, cgroup: &str| {
        let options = format!("upperdir={upper}").replace("ROOT", root.path().to_str().unwrap());
        LocalImage::below(
            root.path(),
            &overlay(&options),
            &cgroup.replace("ID", &id()),
        )
    };
    for (upper, cgroup) in [
        ("ROOT/p/overlay/top/diff", "/"),
        ("ROOT/d/overlay2/top/diff", "/docker/ID"),
        ("top/diff", "/docker/ID"),
    ] {
        let found = find(upper, cgroup).unwrap();
        assert_eq!(found.id, image, "{upper}");
        assert_eq!(
            found.references(),
            ["example.org/app:1", &pulled],
            "{upper}"
        );
    }
    assert_eq!(find("ROOT/p/overlay/unknown/diff", "/"), None);
    assert_eq!(find("ROOT/d/overlay2/top/diff", "/"), None);
}
