//! What systemd knows of the units that profiles name.

use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use binauth_policy::{Profiles, UnitPattern, text::quoted};

/// Put into a template's name, since `systemctl show` takes only instances.
const INSTANCE: &str = "@binauth.";

/// A unit in a profile that matches no cgroup on this host.
#[derive(Debug, PartialEq, Eq)]
pub struct Unbound {
    pub detail: String,
    pub fix: String,
}

/// The units that are unknown, or that go by another name: a cgroup has its unit's primary one.
pub fn unbound(profiles: &Profiles) -> anyhow::Result<Vec<Unbound>> {
    let mut found = Vec::new();
    for profile in profiles.iter() {
        let units: Vec<_> = profile
            .settings
            .units
            .iter()
            .filter(|unit| has_file(unit))
            .collect();
        if units.is_empty() {
            continue;
        }
        for (unit, shown) in units.iter().zip(show(&units)?.split("\n\n")) {
            found.extend(judge(&unit.name, shown).map(|(why, fix)| Unbound {
                detail: format!(
                    "{} in [profile.{}] binds nothing: {why}",
                    quoted(&unit.name),
                    profile.name
                ),
                fix,
            }));
        }
    }
    Ok(found)
}

/// Scopes and slices are made as they are needed, and a wildcard names no one unit.
fn has_file(unit: &UnitPattern) -> bool {
    let name = &unit.name;
    unit.flaw().is_none()
        && !(name.contains('*') || name.ends_with(".scope") || name.ends_with(".slice"))
}

/// A paragraph of properties for each unit.
fn show(units: &[&UnitPattern]) -> anyhow::Result<String> {
    let output = Command::new("systemctl")
        .args(["show", "--property=Id,LoadState", "--"])
        .args(units.iter().map(|unit| unit.name.replace("@.", INSTANCE)))
        .stdin(Stdio::null())
        .output()
        .context("cannot run systemctl")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "systemctl failed: {}",
        complaint.trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn judge(name: &str, shown: &str) -> Option<(String, String)> {
    let property = |key| shown.lines().find_map(|line| line.strip_prefix(key));
    let primary = property("Id=")?.replace(INSTANCE, "@.");
    if property("LoadState=")? == "not-found" {
        let fix = "correct its name; a unit that exists only while it runs goes under `cgroups`";
        Some(("systemd knows no such unit".into(), fix.into()))
    } else if primary != name {
        Some((
            format!("it is an alias of {primary}"),
            format!("write {} there", quoted(primary)),
        ))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_unit_under_its_primary_name_binds() {
        for (name, primary, state, expected) in [
            ("ssh.service", "ssh.service", "loaded", None),
            ("getty@.service", "getty@binauth.service", "loaded", None),
            (
                "sshd.service",
                "ssh.service",
                "loaded",
                Some("it is an alias of ssh.service"),
            ),
            (
                "autovt@.service",
                "getty@binauth.service",
                "loaded",
                Some("it is an alias of getty@.service"),
            ),
            (
                "shh.service",
                "shh.service",
                "not-found",
                Some("systemd knows no such unit"),
            ),
        ] {
            let found = judge(name, &format!("Id={primary}\nLoadState={state}"));
            assert_eq!(found.map(|(why, _)| why).as_deref(), expected, "{name}");
        }
    }
}
