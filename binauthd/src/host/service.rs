//! The systemd service.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, bail, ensure};

const UNIT: &str = "binauthd.service";
const PACKAGED_UNIT: &str = include_str!("../../../packaging/binauthd.service");

fn systemctl(arguments: &[&str]) -> anyhow::Result<()> {
    let output = Command::new("systemctl")
        .args(arguments)
        .arg(UNIT)
        .stdin(Stdio::null())
        .output();
    let output = output.context("cannot run systemctl")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "systemctl {} failed: {}",
        arguments.join(" "),
        complaint.trim()
    );
    Ok(())
}

pub(crate) fn is_enabled() -> bool {
    systemctl(&["is-enabled", "--quiet"]).is_ok()
}

pub(crate) fn require_systemd() -> anyhow::Result<()> {
    ensure!(
        sd_notify::booted()?,
        "this host was not booted with systemd, which starts binauthd"
    );
    Ok(())
}

/// Writes the unit for programs that no package installed, such as those of `cargo install`.
pub(crate) fn install_unit_if_missing() -> anyhow::Result<()> {
    if systemctl(&["cat"]).is_ok() {
        return Ok(());
    }
    let exe = std::env::current_exe()?;
    let directory = exe.parent().and_then(Path::to_str).unwrap_or_default();
    ensure!(
        directory
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"/._-+".contains(&byte))
            && exe.with_file_name("binauthd").is_file(),
        "{UNIT} is not installed; put binauth and binauthd together in a directory such as /usr/local/sbin"
    );
    let unit = PACKAGED_UNIT
        .replace("=/usr/sbin/binauthd", &format!("={directory}/binauthd"))
        .replace("=/usr/bin/binauth ", &format!("={directory}/binauth "));
    let path = Path::new("/etc/systemd/system").join(UNIT);
    fs::write(&path, unit).with_context(|| format!("cannot write {}", path.display()))
}

/// Returns once the daemon is ready.
pub(crate) fn enable_and_start() -> anyhow::Result<()> {
    systemctl(&["enable", "--quiet"])?;
    if let Err(error) = systemctl(&["start"]) {
        bail!(
            "binauthd did not start: {}",
            last_status().unwrap_or_else(|| error.to_string())
        );
    }
    Ok(())
}

/// The daemon's own account of why it failed.
fn last_status() -> Option<String> {
    let output = Command::new("systemctl")
        .args(["show", "--value", "--property=StatusText", UNIT])
        .output();
    Some(String::from_utf8_lossy(output.ok()?.stdout.trim_ascii()).into_owned())
        .filter(|text| !text.is_empty())
}

pub(crate) fn stop() -> anyhow::Result<()> {
    systemctl(&["stop"])
}

pub(crate) fn disable() -> anyhow::Result<()> {
    systemctl(&["disable", "--quiet"])
}
