//! The DaemonSet that ships, on a real one-node cluster.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use guest_tests::{Boot, Suite};

use super::{super::strings, prometheus};
use crate::support::*;

const CLUSTER: &str = include_str!("../../../../../cluster.sh");
const DAEMON_SET: &str = include_str!("../../../../../../../packaging/kubernetes/binauth.yaml");
/// The host has no binauth of its own.
const IN_POD: &str = "kubectl --namespace=binauth exec daemonset/binauth --";

pub(crate) fn suite() -> Suite {
    Suite {
        name: "kubernetes".into(),
        bare: true,
        oci: true,
        downloads: strings(&["containerd", "runc"]),
        fixture: Some("kubernetes".into()),
        boots: vec![Boot {
            modules: strings(&["overlay"]),
            tests: tests![
                #[soak]
                the_daemon_set_enforces_across_its_pods
            ],
            ..Boot::default()
        }],
        ..Suite::default()
    }
}

/// Slower and more patient than [`wait_until`], as each look takes the cluster's CPU.
#[track_caller]
fn eventually(script: &str) {
    let deadline = Instant::now() + Duration::from_secs(300);
    while try_sh(script).code != Some(0) && Instant::now() < deadline {
        thread::sleep(Duration::from_secs(5));
    }
    sh(script);
}

fn sign_bundle(serial: u32, images: &[&str]) {
    let images = (images.iter()).map(|name| format!(" --image /share/{name}.tar"));
    sh(&format!(
        "tool/usr/bin/binauth bundle create --key fleet.key --cert fleet.pem --serial {serial} \
            --output bundle.gz --mode enforce {} tool /usr/local/bin /usr/bin/containerd \
            /usr/bin/containerd-shim-runc-v2 /usr/bin/ctr /usr/sbin/runc",
        String::from_iter(images)
    ));
}

fn set_config_map(sources: &str) {
    sh(&format!(
        "kubectl --namespace=binauth create configmap binauth {sources} --dry-run=client \
            --output=yaml | kubectl apply --server-side --filename=-"
    ));
}

/// Without this program of its own the pod could never start again.
fn wait_for_lock_out(program: &str) {
    eventually(&format!(
        "{IN_POD} binauth status --json | grep 'lock you out.*{program}'"
    ));
    assert_eq!(metric("binauth_bundle_serial"), 1.0);
}

fn wait_for_bundle(serial: u32) {
    eventually(&format!(
        "curl --silent 10.0.0.1:9746/metrics | grep -x 'binauth_bundle_serial {serial}'"
    ));
}

fn ready_pod() -> String {
    let pods = "kubectl --namespace=binauth get pods --output=jsonpath=";
    eventually(&format!(
        "{pods}'{{..containerStatuses[0].ready}}' | grep -x true"
    ));
    sh(&format!("{pods}'{{.items[0].metadata.name}}'"))
}

fn the_daemon_set_enforces_across_its_pods() {
    enter_test_directory();
    sh(CLUSTER);
    sh(&format!(
        "{PKI}\nsigner fleet fleet; dpkg-deb --extract /share/binauth.deb tool
        ctr --namespace=k8s.io images import /share/binauth.oci.tar"
    ));
    fs::write("binauth.yaml", DAEMON_SET).unwrap();
    sh("kubectl apply --filename=binauth.yaml");
    let with_bundle = "--from-file=signers.pem=fleet.pem --from-file=bundle=bundle.gz";
    sign_bundle(1, &["binauth.oci", "pause", "app"]);
    set_config_map(with_bundle);
    wait_for_bundle(1);
    let first = ready_pod();
    assert_eq!(metric("binauth_enforcing"), 1.0);
    sh(&format!("{IN_POD} binauth doctor"));
    prometheus::start();

    sh(r#"kubectl run app --image=localhost/app:1 \
        --overrides='{"spec": {"hostNetwork": true, "tolerations": [{"operator": "Exists"}]}}'"#);
    eventually("kubectl get pod app --output=jsonpath='{.status.phase}' | grep -x Running");
    // The pod tries its own program and one that was dropped into it.
    let attempts = "busybox cp /bin/busybox /echo; busybox echo x >>/echo
        /echo bravo || busybox echo refused; /bin/busybox echo alpha";
    let attempt = || sh(&format!("kubectl exec app -- busybox sh -c '{attempts}'"));
    assert_eq!(attempt(), "refused\nalpha");
    let events = try_sh(&format!("{IN_POD} binauth events --json"))
        .succeeds()
        .json_lines();
    let event = events
        .iter()
        .find(|event| event["path"].as_str().unwrap().ends_with("/echo"));
    assert_eq!(event.expect("no event")["pod"], "default/app");
    let identify =
        format!("{IN_POD} binauth identify --json $(pgrep --full '^/bin/busybox sleep')");
    let identity = try_sh(&identify).succeeds().json();
    assert!(
        identity["id"].as_str().unwrap().starts_with("pkg:oci/app"),
        "{identity}"
    );

    sign_bundle(2, &["pause"]);
    set_config_map(with_bundle);
    wait_for_lock_out("/usr/bin/binauthd");
    prometheus::assert_it_shows_the_refusals();

    // The next pod follows a URL.
    sh("busybox httpd -p 127.0.0.1:8080 >/dev/null 2>&1");
    let settings = "[bundle]\nsource = 'http://127.0.0.1:8080/bundle.gz'\ninterval = '5s'";
    fs::write("config.toml", settings).unwrap();
    set_config_map("--from-file=config.toml");
    PROGRAM.unenrolled("b");
    let replacement = thread::spawn(move || {
        sh(&format!("kubectl --namespace=binauth delete pod {first}"));
        assert_ne!(ready_pod(), first);
    });
    while !replacement.is_finished() {
        assert_refused("b");
        sh("/bin/true");
        thread::sleep(Duration::from_millis(200));
    }
    replacement.join().unwrap();
    assert_eq!(attempt(), "refused\nalpha");

    sign_bundle(3, &["binauth.oci"]);
    wait_for_lock_out("/pause/busybox");
    sign_bundle(4, &["binauth.oci", "pause"]);
    wait_for_bundle(4);
    try_sh("kubectl exec app -- busybox true").fails();
}
