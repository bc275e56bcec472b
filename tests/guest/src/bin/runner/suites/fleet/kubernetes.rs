//! The chart and the manifest that ship, on a real one-node cluster.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use guest_tests::{Boot, Suite};
use serde_json::Value;

use super::{super::strings, prometheus};
use crate::support::*;

const CLUSTER: &str = include_str!("../../../../../cluster.sh");
const DAEMON_SET: &str = include_str!("../../../../../../../packaging/kubernetes/binauth.yaml");
macro_rules! chart {
    ($($file:literal),+) => {
        [$(($file, include_str!(concat!("../../../../../../../packaging/helm/binauth/", $file)))),+]
    };
}
const CHART: [(&str, &str); 7] = chart!(
    "Chart.yaml",
    "values.yaml",
    "values.schema.json",
    "templates/_settings.tpl",
    "templates/configmap.yaml",
    "templates/daemonset.yaml",
    "templates/quota.yaml"
);
/// The host has no binauth of its own.
const IN_POD: &str = "kubectl --namespace=binauth exec daemonset/binauth --";

pub(crate) fn suite() -> Suite {
    let boot = |tests| Boot {
        modules: strings(&["overlay"]),
        tests,
        ..Boot::default()
    };
    Suite {
        name: "kubernetes".into(),
        bare: true,
        oci: true,
        downloads: strings(&["containerd", "runc"]),
        fixture: Some("kubernetes".into()),
        boots: vec![
            boot(tests![
                #[soak]
                the_daemon_set_enforces_across_its_pods
            ]),
            boot(tests![
                #[soak]
                a_rebooted_node_enforces_before_its_pod
            ]),
        ],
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

fn deploy(options: &str) {
    sh(&format!(
        "helm upgrade --install --namespace=binauth binauth chart --set-file signers=fleet.pem \
            --set-file bundle=bundle.gz --set namespaces.dev=any --set namespaces.shop=signed {options}"
    ));
}

/// Its name is that of its image.
fn run_pod(namespace: &str, name: &str, phase: &str) {
    let kubectl = format!("kubectl --namespace={namespace}");
    sh(&format!(
        r#"{kubectl} run {name} --image=localhost/{name}:1 --restart=Never \
        --overrides='{{"spec": {{"hostNetwork": true, "tolerations": [{{"operator": "Exists"}}]}}}}'"#
    ));
    eventually(&format!(
        "{kubectl} get pod {name} --output=jsonpath='{{.status.phase}}' | grep -x {phase}"
    ));
}

fn last_event(pod: &str) -> Value {
    let events = try_sh(&format!("{IN_POD} binauth events --json"));
    let found = events
        .succeeds()
        .json_lines()
        .into_iter()
        .rfind(|event| event["pod"] == pod);
    found.unwrap_or_else(|| panic!("no event of {pod} in {}", events.stdout))
}

fn each_namespace_has_its_mode() {
    sh("kubectl create namespace dev; kubectl create namespace shop");
    run_pod("dev", "other", "Running");
    let attempts = "busybox cp /usr/bin/busybox /echo; /echo alpha; busybox echo x >>/echo; /echo bravo || busybox echo refused";
    assert_eq!(
        sh(&format!(
            "kubectl --namespace=dev exec other -- busybox sh -c '{attempts}'"
        )),
        "alpha\nrefused"
    );
    for (namespace, reason) in [
        ("default", "image-not-enrolled"),
        ("shop", "image-unsigned"),
    ] {
        run_pod(namespace, "other", "Failed");
        let event = last_event(&format!("{namespace}/other"));
        assert_eq!([&event["reason"], &event["namespace"]], [reason, namespace]);
    }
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
    fs::create_dir_all("chart/templates").unwrap();
    for (name, text) in CHART {
        fs::write(format!("chart/{name}"), text).unwrap();
    }
    sign_bundle(1, &["binauth.oci", "pause", "app"]);
    sh(
        "kubectl create namespace binauth; kubectl apply --dry-run=server --filename=binauth.yaml
        helm lint --strict chart --set signers=any",
    );
    deploy("");
    wait_for_bundle(1);
    let first = ready_pod();
    assert_eq!(metric("binauth_enforcing"), 1.0);
    sh(&format!("{IN_POD} binauth doctor"));
    prometheus::start();

    run_pod("default", "app", "Running");
    // The pod tries its own program and one that was dropped into it.
    let attempts = "busybox cp /bin/busybox /echo; busybox echo x >>/echo
        /echo bravo || busybox echo refused; /bin/busybox echo alpha";
    let attempt = || sh(&format!("kubectl exec app -- busybox sh -c '{attempts}'"));
    assert_eq!(attempt(), "refused\nalpha");
    assert_eq!(last_event("default/app")["path"], "/echo");
    let identify =
        format!("{IN_POD} binauth identify --json $(pgrep --full '^/bin/busybox sleep')");
    let identity = try_sh(&identify).succeeds().json();
    assert!(
        identity["id"].as_str().unwrap().starts_with("pkg:oci/app"),
        "{identity}"
    );

    each_namespace_has_its_mode();

    sign_bundle(2, &["pause"]);
    deploy("");
    wait_for_lock_out("/usr/bin/binauthd");
    prometheus::assert_it_shows_the_refusals();

    // The next pod follows a URL.
    sh("busybox httpd -p 127.0.0.1:8080 >/dev/null 2>&1");
    PROGRAM.unenrolled("b");
    let replacement = thread::spawn(move || {
        deploy(
            "--set bundleSource=http://127.0.0.1:8080/bundle.gz --set settings.bundle.interval=5s",
        );
        eventually(&format!("! kubectl --namespace=binauth get pod {first}"));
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

fn a_rebooted_node_enforces_before_its_pod() {
    assert_refused(PROGRAM.unenrolled("/srv/b"));
    sh("systemd-run --quiet containerd; until ctr version >/dev/null 2>&1; do sleep 1; done");
    let run = |image: &str, program: &str| {
        try_sh(&format!(
            "ctr --namespace=k8s.io run --rm localhost/{image}:1 early {program} echo {A}"
        ))
    };
    run("pause", "/pause/busybox").succeeds().says(A);
    run("app", "/bin/busybox").fails();
}
