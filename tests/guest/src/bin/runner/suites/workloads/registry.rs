//! Images from a real registry, by hand and by cosign's signatures.

use serde_json::Value;

use super::{
    docker,
    images::{PODMAN_RUN, images, prepare, variant},
};
use crate::support::*;

const SIGSTORE: &str = include_str!("../../../../../../sigstore.sh");
const HOST: &str = "registry.test:5000";
/// The user `ada`, with the password `secret`.
const ACCOUNT: &str = "ada:$2b$04$xkh1K69EDMpwRPhZhhlQsOqFbFVA5NYKirVwCNmvWLJ2RRJ1uXBuq";
const SIGN: &str = "COSIGN_PASSWORD= SSL_CERT_FILE=/srv/pki/ca.pem cosign";

/// The registry wants a login, and has its certificate from a private authority.
pub(super) fn start_a_registry() {
    prepare();
    sh(&format!(
        "mkdir -p /srv/pki; cd /srv/pki; {PKI}
        authority ca; issue server ca subjectAltName=DNS:registry.test
        echo '{ACCOUNT}' >accounts; echo 127.0.0.1 registry.test >>/etc/hosts
        printf '%s\\n' 'version: 0.1' 'storage: {{filesystem: {{rootdirectory: /srv/registry}}}}' \
            'auth: {{htpasswd: {{realm: test, path: /srv/pki/accounts}}}}' \
            'http: {{addr: \"127.0.0.1:5000\", tls: {{certificate: /srv/pki/server.pem, key: /srv/pki/server.key}}}}' >registry.yml
        systemd-run --quiet docker-registry serve /srv/pki/registry.yml
        install -D ca.pem /etc/docker/certs.d/{HOST}/ca.crt
        for name in ours theirs; do {SIGN} generate-key-pair --output-key-prefix $name; done"
    ));
    docker::start_with("");
    wait_until("the registry answers", || {
        try_sh(&format!(
            "echo secret | docker login --username ada --password-stdin {HOST}"
        ))
        .code
            == Some(0)
    });
}

/// Pushes a new image, which no runtime here keeps. Gives its name with its digest.
fn push(repository: &str) -> String {
    let name = repository.replace('/', "-");
    variant(&name, &format!("touch {name}"));
    sh(&format!(
        "skopeo copy --quiet --digestfile /srv/digest oci:/srv/{name}.oci docker://{HOST}/{repository}:1"
    ));
    format!("{HOST}/{repository}@{}", sh("cat /srv/digest"))
}

fn sign(key: &str, image: &str) {
    sh(&format!(
        "{SIGN} sign --key /srv/pki/{key}.key --tlog-upload=false {image}"
    ));
}

fn enrolled(repository: &str) -> Option<Value> {
    images()
        .into_iter()
        .find(|image| image["name"] == *format!("{HOST}/{repository}:1"))
}

pub(super) fn an_image_is_enrolled_from_a_registry() {
    let pulled = push("tools/plain");
    let (name, source) = (
        format!("{HOST}/tools/plain:1"),
        format!("docker://{HOST}/tools/plain:1"),
    );
    let enrol = |setting: &str| try_sh(&format!("{setting} binauth image enroll {source}"));
    enrol("HOME=/none").exits(3).says("wants a login");
    binauth!("image", "enroll", format!("{source}0"))
        .exits(3)
        .says("no such image");
    sh("mv /etc/docker/certs.d /srv");
    enrol("").exits(3).says("authority");
    binauth!(
        "image",
        "enroll",
        "--dry-run",
        "--tls-verify=false",
        &source
    )
    .succeeds();
    sh("mv /srv/certs.d /etc/docker");

    write_executable(
        "/usr/local/bin/docker-credential-test",
        b"#!/bin/sh\necho '{\"Username\": \"ada\", \"Secret\": \"secret\"}'\n",
    );
    enroll("/usr/local/bin/docker-credential-test");
    sh(r#"mkdir /srv/helped; echo '{"credsStore": "test"}' >/srv/helped/config.json"#);
    enrol("DOCKER_CONFIG=/srv/helped").succeeds();
    assert_eq!(
        enrolled("tools/plain").unwrap()["names"],
        serde_json::json!([name, pulled])
    );
    assert_eq!(sh(&format!("{} {name} a", docker::RUN)), A);
    binauth!("image", "enroll", format!("docker-daemon:{name}")).says("Nothing changed");
    binauth!("image", "revoke", pulled.split_once('@').unwrap().1).succeeds();
    binauth!("image", "enroll", format!("docker-daemon:{name}")).succeeds();
    assert_eq!(
        enrolled("tools/plain").unwrap()["names"],
        serde_json::json!([name, pulled])
    );
}

#[track_caller]
fn assert_unsigned(command: &str, cause: &str) {
    try_sh(command).fails();
    let event = event_for("/bin/a", "exec");
    assert!(
        event["reason"] == "image-unsigned" && event["advice"].to_string().contains(cause),
        "{event}"
    );
}

pub(super) fn a_signed_image_is_enrolled_before_its_first_process() {
    let rule =
        format!("[[signed_images]]\nrepositories = ['{HOST}/shop/*']\nkey = '/srv/pki/ours.pub'");
    let configured = configured(&rule);
    let podman = PODMAN_RUN.replace("never", "missing");
    let containerd = format!(
        "ctr images pull --tlscacert /srv/pki/ca.pem --user ada:secret {HOST}/shop/containerd:1 >/dev/null; ctr run --rm"
    );
    for (runtime, run, id) in [
        ("docker", docker::RUN, ""),
        ("podman", &podman, ""),
        ("containerd", &containerd, "signed"),
    ] {
        sign("ours", &push(&format!("shop/{runtime}")));
        assert_eq!(sh(&format!("{run} {HOST}/shop/{runtime}:1 {id} /bin/a")), A);
        assert_eq!(
            enrolled(&format!("shop/{runtime}")).unwrap()["source"],
            "image-signature"
        );
    }
    binauth!("history", "--by", "image-signature").says("/bin/a");

    let run = |name: &str| format!("{} {HOST}/shop/{name}:1 a", docker::RUN);
    let foreign = push("shop/foreign");
    assert_unsigned(&run("foreign"), "has no signature");
    sign("theirs", &foreign);
    sh("sleep 3");
    assert_unsigned(&run("foreign"), "another key");

    binauth!("image", "revoke", "shop/docker:1").succeeds();
    assert_unsigned(&run("docker"), "it was revoked");

    sh(&format!("podman rmi {HOST}/shop/podman:1; binauth reload"));
    assert!(enrolled("shop/podman").is_none() && enrolled("shop/containerd").is_some());
    let _configured = configured.changed_to(&rule.replace("ours", "theirs"));
    assert_eq!(enrolled("shop/containerd"), None);
    assert_eq!(sh(&run("foreign")), A);
}

pub(super) fn an_identity_is_held_against_its_trust_root() {
    let image = push("keyless/app");
    let (issuer, identity) = ("https://accounts.example.org", "ada@example.org");
    sh(&format!(
        "cd /srv/pki; {PKI}\n{SIGSTORE}\nsigstore; identity ada {identity}; cat fulcio.pem root.pem >chain.pem
        {SIGN} generate {image} >payload; log ada payload $(date +%s)
        printf '{{\"rekorBundle\": %s}}' \"$(cat payload.log)\" >response
        {SIGN} attach signature --payload payload --signature payload.sig --certificate ada.pem \
            --certificate-chain chain.pem --rekor-response response {image}
        SIGSTORE_REKOR_PUBLIC_KEY=rekor.pub {SIGN} verify --offline --insecure-ignore-sct --ca-roots root.pem \
            --ca-intermediates fulcio.pem --certificate-identity {identity} --certificate-oidc-issuer {issuer} {image}"
    ));
    let rule = format!(
        "[[signed_images]]\nrepositories = ['{HOST}/keyless/app']\nidentity = '{identity}'\n\
         issuer = '{issuer}'\ntrust_root = '/srv/pki/trusted_root.json'"
    );
    let configured = configured(&rule.replace("ada@", "bob@"));
    let run = format!("{} {image} a", docker::RUN);
    assert_unsigned(&run, identity);
    let _configured = configured.changed_to(&rule);
    sh("sleep 3");
    assert_eq!(sh(&run), A);
}
