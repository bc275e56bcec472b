//! A Prometheus in the cluster's guest, with the scrape configuration, alerts and dashboard that ship.

use std::{fs, process::Command};

use serde_json::Value;

use crate::support::*;

const SCRAPING: &str = include_str!("../../../../../../../packaging/kubernetes/prometheus.yml");
const ALERTS: &str = include_str!("../../../../../../../packaging/monitoring/alerts.yml");
const DASHBOARD: &str = include_str!("../../../../../../../packaging/monitoring/dashboard.json");

/// Returns once it has scraped the pod.
pub(super) fn start() {
    let own = "rule_files: [alerts.yml]\nglobal: {scrape_interval: 10s, evaluation_interval: 10s}";
    fs::write("prometheus.yml", format!("{SCRAPING}{own}")).unwrap();
    fs::write("alerts.yml", ALERTS).unwrap();
    // What a pod would be given.
    sh(
        "account=/run/secrets/kubernetes.io/serviceaccount; mkdir -p $account
        cp /etc/kubernetes/cert.pem $account/ca.crt
        cut -d, -f1 /etc/kubernetes/tokens.csv >$account/token
        systemd-run --unit=prometheus --same-dir --setenv=KUBERNETES_SERVICE_HOST=127.0.0.1 \
            --setenv=KUBERNETES_SERVICE_PORT=6443 prometheus --web.listen-address=127.0.0.1:9090",
    );
    let node = sh("kubectl get nodes --output=jsonpath='{.items[0].metadata.name}'");
    wait_for(&format!("up{{job='binauth', instance='{node}'}} == 1"));
}

/// For an enforcing node that has refused a program and a bundle. Ends Prometheus.
pub(super) fn assert_it_shows_the_refusals() {
    wait_for("ALERTS{alertname='BinauthRefusals', alertstate='firing'}");
    wait_for("ALERTS{alertname='BinauthBundleNotTaken', state='refused'}");
    // `status` warns of the refused bundle too.
    wait_for("ALERTS{alertname='BinauthWarnings'}");
    assert_eq!(
        values("count(count by (alertname) (ALERTS))"),
        Some(vec![3.0])
    );

    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let shown = dashboard["panels"].as_array().unwrap().iter().map(|panel| {
        let query = (panel["targets"][0]["expr"].as_str().unwrap())
            .replace("$instance", ".*")
            .replace("$__rate_interval", "10m");
        let sum: f64 = values(&query).expect(&query).iter().sum();
        (panel["title"].as_str().unwrap(), sum > 0.0)
    });
    let lit = Vec::from_iter(shown.filter_map(|(title, is_lit)| is_lit.then_some(title)));
    let expected = [
        "Hosts enforcing",
        "Cache hit rate",
        "Refusals",
        "Hosts by bundle serial",
        "Bundle age",
        "Hosts by outcome of the last poll",
    ];
    assert_eq!(lit, expected);
    sh("systemctl stop prometheus");
}

#[track_caller]
fn wait_for(query: &str) {
    wait_until(&format!("Prometheus has {query}"), || {
        values(query).is_some_and(|values| !values.is_empty())
    });
}

/// Nothing unless Prometheus answers the query.
fn values(query: &str) -> Option<Vec<f64>> {
    let answer = finish(Command::new("curl").args([
        "--silent",
        "--data-urlencode",
        &format!("query={query}"),
        "127.0.0.1:9090/api/v1/query",
    ]));
    let answer: Value = serde_json::from_str(&answer.stdout).ok()?;
    let series = answer["data"]["result"].as_array()?.iter();
    (series.map(|series| series["value"][1].as_str()?.parse().ok())).collect()
}
