//! Holds packaging/monitoring against Prometheus's own tool.

use std::{collections::BTreeSet, fs, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    arch::Arch,
    archive::{self, Archive},
    cache,
    platform::{Release, System},
    process::Run,
    target, workspace,
};

fn directory() -> PathBuf {
    workspace().join("packaging/monitoring")
}

/// Unpacked rather than installed, which would start a server.
fn promtool() -> Result<Command> {
    let unpacked = cache::entry("promtool", "prometheus", |directory| {
        // Debian 12's runs on later releases too.
        let archive = Archive::of(System {
            release: Release::Bookworm,
            arch: Arch::HOST,
        });
        archive::unpack(&archive.download(&["prometheus".into()])?, directory, &[])
    })?;
    let mut command = Command::new(unpacked.join("usr/bin/promtool"));
    command.current_dir(directory());
    Ok(command)
}

pub(super) fn the_alerts_fire_when_they_should() -> Result<()> {
    (promtool()?.args(["check", "config", "prometheus.yml"])).run()?;
    promtool()?.args(["test", "rules", "alerts.test.yml"]).run()
}

/// Also checks that they, and the alerts, use only metrics that the reference lists.
pub(super) fn the_dashboards_queries_are_valid() -> Result<()> {
    let read = |name| fs::read_to_string(directory().join(name));
    let dashboard: Value = serde_json::from_str(&read("dashboard.json")?)?;
    let mut queries = read("alerts.yml")?;
    let mut rules = Vec::new();
    for panel in dashboard["panels"].as_array().context("no panels")? {
        let query = panel["targets"][0]["expr"].as_str().context("no query")?;
        queries.extend([" ", query]);
        let expression = query.replace("$__rate_interval", "5m");
        rules.push(json!({"record": format!("panel{}", panel["id"]), "expr": expression}));
    }
    let file = target().join("dashboard-rules.json");
    fs::write(
        &file,
        json!({"groups": [{"name": "panels", "rules": rules}]}).to_string(),
    )?;
    promtool()?.args(["check", "rules"]).arg(file).run()?;

    let reference = fs::read_to_string(workspace().join("docs/reference.md"))?;
    let words =
        |text| BTreeSet::from_iter(str::split(text, |c: char| c != '_' && !c.is_alphanumeric()));
    let known = words(&reference);
    for metric in words(&queries)
        .iter()
        .filter_map(|word| word.strip_prefix("binauth_"))
    {
        ensure!(
            known.contains(metric),
            "binauth_{metric} is not in the reference"
        );
    }
    Ok(())
}
