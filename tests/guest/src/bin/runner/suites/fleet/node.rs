//! `binauth node` on a host without packages. A unit with mounts of its own stands in for the pod,
//! so that this needs no cluster.

use std::fs;

use guest_tests::{Boot, Reach, Suite};
use serde_json::Value;

use super::super::strings;
use crate::support::*;

/// Outside the usual directories, as on some managed nodes.
const KUBELET: &str = "/opt/cluster/bin/kubelet";
const RUNTIME: &str = "/opt/cluster/bin/runc";

pub(crate) fn suite() -> Suite {
    let boot = |tests| Boot {
        modules: strings(&["overlay"]),
        tests,
        ..Boot::default()
    };
    Suite {
        name: "node".into(),
        reach: Reach::MainInSoak,
        bare: true,
        boots: vec![
            boot(tests![
                #[step]
                a_node_without_packages_enforces_once_a_bundle_has_its_files,
                the_kubelet_and_its_runtime_are_found_where_they_run,
                a_setting_that_would_stop_the_next_pod_is_declined,
            ]),
            boot(tests![
                #[soak]
                after_a_reboot_the_node_enforces_before_its_pod,
                #[soak]
                a_node_that_loses_its_key_starts_afresh_from_the_bundle,
            ]),
        ],
        ..Suite::default()
    }
}

fn start_pod() {
    sh(&format!(
        "systemd-run --unit=kubelet {KUBELET} infinity
        systemd-run --unit=pod --property=PrivateMounts=yes /usr/bin/binauth node /srv/map"
    ));
}

fn wait_for_poll(state: &str) -> Value {
    wait_until(&format!("the poll is {state}"), || {
        let answer = binauth!("status", "--json");
        answer.code == Some(0) && answer.json()["poll"]["state"] == state
    });
    status()
}

fn publish(serial: u32, paths: &str) {
    sh(&format!(
        "binauth bundle create --key fleet.key --cert fleet.pem --serial {serial} --mode enforce \
            --output /srv/map/bundle {paths}"
    ));
}

fn a_node_without_packages_enforces_once_a_bundle_has_its_files() {
    enter_test_directory();
    sh(&format!(
        "{PKI}\nsigner fleet fleet; signer wrong wrong; dpkg-deb --extract /share/binauth.deb image
        cp image/usr/bin/binauth image/usr/sbin/binauthd /usr/bin; rm /usr/bin/dpkg*
        install -D /bin/sleep {KUBELET}; install /bin/true {RUNTIME}
        install -D wrong.pem /srv/map/signers.pem
        echo 'bundle.interval = \"1s\"' >/srv/map/config.toml"
    ));
    publish(1, "/opt/cluster");
    start_pod();
    let distrusted = wait_for_poll("refused")["poll"]["detail"].to_string();
    assert_eq!(distrusted.matches("not trusted").count(), 1, "{distrusted}");

    sh("cp fleet.pem /srv/map/signers.pem; systemctl restart pod");
    let declined = wait_for_poll("refused");
    assert!(declined["mode"] == "audit" && declined["records"] == 0);
    let detail = declined["poll"]["detail"].as_str().unwrap();
    assert!(detail.contains("lock you out"), "{detail}");

    write_executable("/srv/a", &PROGRAM.saying(A));
    publish(2, "/opt/cluster /usr /srv/a");
    assert_eq!(wait_for_poll("current")["bundle"]["serial"], 2);
    assert_runs("/srv/a");
    assert_enforcing();
}

fn the_kubelet_and_its_runtime_are_found_where_they_run() {
    binauth!("revoke", "--dry-run", "/srv/a").succeeds();
    for program in [KUBELET, RUNTIME] {
        (binauth!("revoke", program).exits(1).says("lock you out")).says(program);
    }
    let settings = fs::read_to_string("/etc/binauth/conf.d/01-node.toml").unwrap();
    assert!(settings.contains(&format!("self_copying = [\"{RUNTIME}\"]")));
}

fn a_setting_that_would_stop_the_next_pod_is_declined() {
    let _undo = Afterwards("rm /etc/binauth/conf.d/test.toml; binauth reload");
    let reload = |setting: &str| {
        fs::write("/etc/binauth/conf.d/test.toml", setting).unwrap();
        binauth!("reload", "--force")
    };
    (reload("profile.host.bpf = 'listed'").exits(1)).says("could not load its hooks");
    reload("profile.container.bpf = 'listed'").succeeds();
}

fn after_a_reboot_the_node_enforces_before_its_pod() {
    assert_refused(PROGRAM.unenrolled("/srv/b"));
    assert_runs("/srv/a");
    sh("mv /srv/map/bundle /srv/map/signers.pem /srv");
    start_pod();
    assert_eq!(wait_for_poll("unreachable")["bundle"]["serial"], 2);
    assert_runs("/srv/a");
    assert_enforcing();
}

fn a_node_that_loses_its_key_starts_afresh_from_the_bundle() {
    sh(
        "systemctl stop pod kubelet; rm -r /etc/binauth /sys/fs/bpf/binauth; mv /srv/bundle /srv/signers.pem /srv/map",
    );
    start_pod();
    assert_eq!(wait_for_poll("current")["bundle"]["serial"], 2);
    assert_runs("/srv/a");
    assert_enforcing();
}
