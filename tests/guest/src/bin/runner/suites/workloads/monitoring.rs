//! A real Prometheus.

use std::fs;

use serde_json::Value;

use crate::support::*;

pub(super) fn prometheus_scrapes_a_hit_rate() {
    enter_test_directory();
    let scrape = "scrape_configs:
      - job_name: binauth
        scrape_interval: 1s
        static_configs: [{targets: ['127.0.0.1:9746']}]";
    fs::write("/etc/prometheus/prometheus.yml", scrape).unwrap();
    sh("systemctl start prometheus");
    let _stop = Afterwards("systemctl stop prometheus");

    let hits = "rate(binauth_cache_hits_total[5m])";
    let query = format!("{hits} / ({hits} + rate(binauth_cache_misses_total[5m]))");
    let ask =
        format!("curl -s http://127.0.0.1:9090/api/v1/query --data-urlencode 'query={query}'");
    let hit_rate = || {
        let answer: Value = serde_json::from_str(&try_sh(&ask).stdout).ok()?;
        answer
            .pointer("/data/result/0/value/1")?
            .as_str()?
            .parse::<f64>()
            .ok()
    };
    // Asking is itself the work: each curl maps some thirty libraries.
    wait_until("Prometheus has a hit rate", || {
        hit_rate().is_some_and(|rate| rate > 0.9 && rate <= 1.0)
    });
}
