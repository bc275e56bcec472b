//! A small image, and its way into the runtimes' stores and into the policy.

use serde_json::Value;

use crate::support::*;

pub(crate) const IMAGE: &str = "localhost/sample:latest";
pub(crate) const PODMAN_RUN: &str = "podman run --rm --network=none --pull=never";

/// Writes the layout $layout and its archive $archive: the image $name, whose one layer is $tree.
const PACK: &str = r#"
    mkdir -p $layout/blobs/sha256; cd $layout
    blob() {
        cat >new; digest=$(sha256sum <new | cut -c-64); mv new blobs/sha256/$digest
        printf '"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%s' "$1" $digest $(wc -c <blobs/sha256/$digest)
    }
    layer=$(tar -cC $tree . | blob layer.v1.tar)
    config=$(printf '{"architecture":"ARCH","os":"linux","config":{"Env":["PATH=/bin"]},"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' $(ls blobs/sha256) | blob config.v1+json)
    manifest=$(printf '{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json","config":{%s},"layers":[{%s}]}' "$config" "$layer" | blob manifest.v1+json)
    printf '{"schemaVersion":2,"manifests":[{%s,"annotations":{"org.opencontainers.image.ref.name":"%s","io.containerd.image.name":"%s"}}]}' "$manifest" $name $name >index.json
    echo '{"imageLayoutVersion":"1.0.0"}' >oci-layout
    tar -cf $archive *"#;

/// Writes /srv/NAME.tar, the image `localhost/NAME:latest`: [`IMAGE`]'s files, after `change`.
pub(super) fn variant(name: &str, change: &str) {
    sh(&format!(
        "cp -a /srv/tree /srv/{name}; cd /srv/{name}; {change}
        tree=$PWD layout=$PWD.oci archive=$PWD.tar name=localhost/{name}:latest {}",
        PACK.replace("ARCH", DEBIAN_ARCH)
    ));
}

/// Writes the image, and sets the host up for containers.
pub(super) fn prepare() {
    for name in ["a", "changed", "beneath", "split"] {
        write_executable(format!("/srv/tree/bin/{name}"), &PROGRAM.saying(A));
    }
    write_executable(
        "/srv/tree/bin/script",
        b"#!/bin/sh\necho started; read line\necho alpha\n",
    );
    write_executable("/srv/tree/lib/a.so", &LIBRARY.saying(A));
    // Data, as far as the image's records go, since it starts with something else.
    write_executable(
        "/srv/tree/b.data",
        &[b"\0", &PROGRAM.saying(B)[..]].concat(),
    );
    sh(
        "cd /srv/tree; mkdir tmp; cp /bin/sh /bin/cp /bin/tail /bin/chmod /bin/chown /bin/touch /bin/ln bin
        cp --parents $(ldd /bin/cp /bin/tail | grep -o '/lib[^ ]*' | sort -u) .",
    );
    sh(&format!(
        "tree=/srv/tree layout=/srv/oci archive=/srv/image.tar name={IMAGE} {}",
        PACK.replace("ARCH", DEBIAN_ARCH)
    ));
    sh(
        "cp /usr/share/binauth/profiles/container-host.toml /etc/binauth/conf.d; systemctl reload binauthd",
    );
}

pub(super) fn enrol_an_image_for_containerd() {
    prepare();
    sh(
        "systemctl start containerd; ctr images import /srv/image.tar; binauth image enroll /srv/image.tar",
    );
}

pub(super) fn enrol_an_image_for_podman() {
    prepare();
    sh("podman load --quiet --input /srv/image.tar; binauth image enroll /srv/image.tar");
}

pub(super) fn k1_loading_an_image_is_never_refused() {
    prepare();
    sh("systemctl start containerd
        podman load --quiet --input /srv/image.tar; ctr images import /srv/image.tar");
    assert_eq!(events(), [Value::Null; 0]);
}

pub(super) fn images() -> Vec<Value> {
    binauth!("image", "list", "--json").succeeds().json_lines()
}

pub(super) fn an_image_runs_once_it_is_enrolled() {
    try_sh(&format!("{PODMAN_RUN} {IMAGE} /bin/a")).fails();
    let event = event_for("/bin/a", "exec");
    assert_eq!(event["reason"], "image-not-enrolled");
    assert!(
        event["advice"]
            .as_str()
            .unwrap()
            .ends_with(&format!("binauth image enroll podman:{IMAGE}"))
    );
    sh("head -c 100000 /srv/image.tar >/srv/cut.tar");
    binauth!("image", "enroll", "/srv/cut.tar").fails();
    assert_eq!(images(), [Value::Null; 0]);

    // Every source has the same image, so only the first changes anything.
    for (index, source) in [
        "podman:sample",
        &format!("containerd:{IMAGE}"),
        "/srv/oci",
        "/srv/image.tar",
    ]
    .iter()
    .enumerate()
    {
        assert_eq!(
            binauth!("image", "enroll", "--json", source)
                .succeeds()
                .json()["changed"],
            index == 0,
            "{source}"
        );
    }
    let [image] = &images()[..] else {
        panic!("{:?}", images())
    };
    assert_eq!(image["name"], IMAGE);
    // On the host it grants nothing, even to the very files that containers run.
    assert_refused(sh("ls /var/lib/containers/storage/overlay/*/diff/bin/a"));
}

pub(super) fn a_revoked_image_no_longer_runs() {
    let _again = Afterwards("binauth undo");
    assert_eq!(sh(&format!("ctr run --rm {IMAGE} before /bin/a")), A);
    binauth!("image", "revoke", "sample").succeeds();
    try_sh(&format!("ctr run --rm {IMAGE} after /bin/a")).fails();
}

pub(super) fn an_image_is_revoked_by_any_name_that_it_was_enrolled_under() {
    let _again = Afterwards("podman untag sample other:2; binauth image enroll /srv/image.tar");
    sh("podman tag sample other:2; binauth image enroll podman:other:2");
    let [image] = &images()[..] else {
        panic!("{:?}", images())
    };
    assert_eq!(
        image["names"],
        serde_json::json!([IMAGE, "localhost/other:2"])
    );
    binauth!("image", "revoke", "other:1")
        .exits(1)
        .says("no enrolled image");
    assert_eq!(images().len(), 1);
    binauth!("image", "revoke", "other:2").succeeds();
    assert_eq!(images(), [Value::Null; 0]);
}

pub(super) fn an_image_is_pruned_once_no_runtime_has_it() {
    variant("old", "touch old");
    sh("podman load --quiet --input /srv/old.tar; binauth image enroll /srv/old.tar");
    let old = || {
        images()
            .into_iter()
            .find(|image| image["name"] == "localhost/old:latest")
    };
    assert!(old().is_some_and(|old| old["enrolled"].is_string() && old["last_used"].is_null()));
    sh(&format!(
        "{PODMAN_RUN} old a; sleep 1; binauth image prune --older-than 1s"
    ));
    assert!(old().is_some_and(|old| old["last_used"].is_string()));
    sh("podman rmi old; binauth image prune --older-than 1h");
    assert!(old().is_some());
    binauth!("image", "prune", "--older-than", "1s")
        .succeeds()
        .says("localhost/old");
    assert_eq!((old(), images().len()), (None, 1));
}
